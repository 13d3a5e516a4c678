"""Who is to get lists, and what is known of them."""

from dataclasses import dataclass

import numpy as np

from cdrec.data.history import DOMAINS, TARGET_ONLY, Domain, History


@dataclass(frozen=True, eq=False)
class Request:
    """A request for lists: whose, of which domain's items, and on what history."""

    domain: Domain
    users: np.ndarray
    history: History  # the model's input
    owned: History  # what leaves the lists
    as_evaluated: bool = False


def known_users(evidence: History, learnt: History, reads_source: bool) -> np.ndarray:
    """Whether each user has an event on an item that the model learnt from. Other events tell it nothing."""
    known = np.zeros(evidence.n_users, bool)
    for domain in DOMAINS if reads_source else TARGET_ONLY:
        events = evidence[domain]
        known[events.user[learnt[domain].item_degree[events.item] > 0]] = True
    return known
