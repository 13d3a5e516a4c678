"""The interface of fusion's signals."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.queries import Queries
from cdrec.graph.mass import Candidates, Mass
from cdrec.graph.walks import UsersToItems
from cdrec.memo import Memo
from cdrec.models.base import Model
from cdrec.models.item_content import ItemContent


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
    pruned: bool = False  # walks follow their strongest edges alone
    content: ItemContent | None = None
    shared: Memo = field(default_factory=Memo)

    def kept[Kept](self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """What does not depend on `known`, built once for all of these training rows' users and baskets."""
        return self.shared.kept((self.domain, key), build)

    @cached_property
    def to_items(self) -> UsersToItems:
        return UsersToItems(self.history[self.domain].matrix, self.device)

    @property
    def columns(self) -> slice:
        """The slice of the domain's items among the columns of `Queries`."""
        return self.history.pooled_items(DOMAINS, self.domain)


class Evidence(NamedTuple):
    """A signal's output for a block of users: retrieval probabilities of all items, and features of the candidates."""

    chances: Sequence[Mass]  # on the items. A user's total is the signal's weight in retrieval
    features: Callable[[Candidates], list[Tensor]]  # each broadcasts to [users, candidates, any]


class Signal:
    """The base class of signals. A subclass implements `__init__` and `__call__`.

    Its features must be finite for every item and user, also for those without training rows.
    """

    reads_known = False  # true if it reads `context.known`, and so must be built anew for other users
    reason = ""  # in an explanation: how it leads from one of the user's items to the candidate, if it does

    def __init__(self, context: SignalContext) -> None:
        raise NotImplementedError

    def __call__(self, queries: Queries) -> Evidence:
        raise NotImplementedError

    def from_blend(self, blend: Mass) -> Evidence | None:
        """More evidence, from the sum of all signals' chances."""
        return None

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


def joined(features: Sequence[Tensor]) -> Tensor:
    """`torch.cat(features, dim=2)`, with each feature in one stretch of memory, which is quicker to write."""
    return torch.cat([each.permute(2, 0, 1) for each in features]).permute(1, 2, 0)


def lift(chances: Tensor, candidates: Candidates) -> Tensor:
    """Turn, in place, the candidates' probabilities into their log lift over a uniform one: `log(n_items p + 0.05)`."""
    return chances.mul_(candidates.n_items).add_(0.05).log_()


def lifts(masses: Sequence[Mass], candidates: Candidates) -> Tensor:
    """The candidates' `lift` in each mass's shares, as [users, candidates, masses]."""
    shares = [mass.at(candidates).div_(mass.totals().clamp(min=1e-12)[:, None, None]) for mass in masses]
    return lift(joined(shares), candidates)
