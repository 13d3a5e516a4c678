"""Who is to get lists, and what is known of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cdrec.data.history import Domain, History


class Request(NamedTuple):
    """A request for lists: whose, of which domain's items, and on what history."""

    domain: Domain
    user_ids: np.ndarray
    users: np.ndarray  # their numbers in `history`; -1 for one whom it lacks
    history: History  # the model's input
    owned: History  # what leaves the lists
    as_evaluated: bool = False


def users_with(events: History, is_telling: Mapping[Domain, np.ndarray]) -> np.ndarray:
    """Whether each user has an event on one of the marked items."""
    known = np.zeros(events.n_users, bool)
    for domain, marked in is_telling.items():
        known[events[domain].user[marked[events[domain].item]]] = True
    return known
