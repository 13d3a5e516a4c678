"""The interface of fusion's signals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.queries import Queries
from cdrec.graph.walks import UsersToItems
from cdrec.models.base import Model


@dataclass(frozen=True, eq=False)
class SignalContext:
    """The data that a signal is built from. For the ranker's examples, it lacks the held-out rows."""

    domain: Domain  # of the items to rank
    history: History  # the training rows
    known: History  # the events so far of the users to rank for
    fitted: Mapping[str, Tensor]  # what `Signal.fit` gave, of all signals
    links: sparse.csr_array | None
    sequence_model: Model | None
    device: torch.device

    @cached_property
    def to_items(self) -> UsersToItems:
        return UsersToItems(self.history[self.domain].matrix, self.device)

    @property
    def columns(self) -> slice:
        """The slice of the domain's items among the columns of `Queries`."""
        return self.history.pooled_items(DOMAINS, self.domain)


class Evidence(NamedTuple):
    """A signal's output for a block of users: retrieval probabilities of all items, and features of the candidates."""

    chances: Tensor | None  # items x users; a column's sum is the signal's weight in retrieval. None adds nothing
    features: Callable[[Tensor], list[Tensor]]  # of users x candidates; each broadcasts to [users, candidates, any]


class Signal:
    """The base class of signals. A subclass implements `__init__` and `__call__`.

    Its features must be finite for every item and user, also for those without training rows.
    """

    def __init__(self, context: SignalContext) -> None:
        raise NotImplementedError

    def __call__(self, queries: Queries) -> Evidence:
        raise NotImplementedError

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        """Whether the data has what the signal needs.

        One that reads the order of a user's own events needs `history.by_time`. One that reads the calendar needs
        `history.protocol.ends_at_one_moment`: elsewhere the training rows go on past a case, and tell what will sell.
        """
        return True

    @classmethod
    def fit(cls, history: History, device: torch.device) -> dict[str, Tensor]:
        """Compute the signal's costly tensors, under names that no other signal uses.

        The run stores them, and gives them back as `context.fitted`.
        """
        return {}

    @classmethod
    def instances(cls, context: SignalContext) -> list[Signal]:
        """Build the signal for a context: once, in several variants, or not at all if it does not apply."""
        return [cls(context)] if cls.applies(context) else []


def at(mass: Tensor, candidates: Tensor) -> Tensor:
    """The candidates' values, from items x users to [users, candidates, 1]."""
    return mass.T.gather(1, candidates)[..., None]


def lift(chances: Tensor, candidates: Tensor) -> Tensor:
    """The candidates' log lift over a uniform probability, `log(n_items * p + 0.05)`."""
    return at(chances, candidates).mul_(len(chances)).add_(0.05).log_()
