"""The signal of how often and how lately the user has had the candidate itself."""

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import History, Interactions
from cdrec.data.products import joined_sources, on_target_products
from cdrec.data.queries import Queries
from cdrec.graph.mass import Candidates, SparseMass
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext
from cdrec.models.layers import take

_DAY = 86_400
_HALF_LIVES = (1, 7, 30, 120)  # in days
_RETRIEVING = _HALF_LIVES.index(30)
_VISIT_DECAY = 0.7
_PRIOR_USERS = 5


class OwnEvents(Signal):
    """A user's earlier events on the candidate: repeats in its own domain, or views and the like in a source.

    A source's count only under a split by time. Elsewhere those that led to a purchase were removed as copies, and
    the rest would tell the ranker which items are not the answer.
    """

    reason = "the user has shown interest in this very product"
    reads_known = True

    @classmethod
    def instances(cls, context: SignalContext) -> list[Signal]:
        history = context.history
        names: list[str | None] = [None] * history.protocol.keeps_repeats
        names += joined_sources(history) if history.by_time else []
        return [cls(context, name) for name in names]

    def __init__(self, context: SignalContext, source: str | None) -> None:
        def events_of(history: History) -> Interactions:
            if source is None:
                return history.every_event[context.domain]
            if context.domain == "target":
                return on_target_products(history.every_event, source)
            return history.source.select(np.zeros(0, int))

        self.device = context.device
        events = events_of(context.known)
        keys, pairs, users = _describe(events, _present(context))
        self.numbers = sparse.csr_array(
            (np.arange(1, len(keys) + 1), divmod(keys, 1 << 32)), (events.n_users, events.n_items)
        )
        self.pairs = self._tensor(pairs)
        self.users = self._tensor(users)
        self.retrieval = pairs[:, _RETRIEVING].astype(np.float32) + np.float32(0.1)
        self.items = context.kept((OwnEvents, source), lambda: self._tensor(_return_rates(events_of(context.history))))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)

    def __call__(self, queries: Queries) -> Evidence:
        numbers = self.numbers[queries.user]
        rows = numbers.data - 1
        table = F.pad(take(self.pairs, torch.from_numpy(rows)), (0, 0, 1, 0))  # row 0 is for all other items

        def mass(values: np.ndarray) -> SparseMass:
            return SparseMass(sparse.csr_array((values, numbers.indices, numbers.indptr), numbers.shape), self.device)

        def features(candidates: Candidates) -> list[Tensor]:
            places = mass(np.arange(1, len(rows) + 1)).at(candidates)[..., 0].long()
            users = take(self.users, torch.from_numpy(queries.user))[:, None]
            return [take(table, places), take(self.items, candidates.items), users]

        return Evidence([mass(self.retrieval[rows]).shares()], features)


def _return_rates(events: Interactions) -> np.ndarray:
    """The share of each item's users who came back to it, as a column."""
    returns = np.unique(events.pairs[pd.Index(events.pairs).duplicated()]) & 0xFFFFFFFF
    return (np.bincount(returns, minlength=events.n_items) / (events.distinct().item_degree + _PRIOR_USERS))[:, None]


def _present(context: SignalContext) -> np.ndarray:
    """The moment at which each user is asked: that of the user's last event, or of the data's if it ends at one."""
    known = context.known
    events = known.every_event.timeline()
    last = np.zeros(known.n_users)
    last[events.user] = np.nan_to_num(events.time)
    if not known.protocol.ends_at_one_moment:
        return last
    if not known.of_new_users:
        return np.full(known.n_users, last.max())
    # A new user's events may have no real times, or be later than all training rows.
    times = context.history.target.time
    start, end = context.kept("period", lambda: (times.min(), times.max()))
    return np.where(last < start, last, np.maximum(last, end))


def _describe(events: Interactions, present: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct `Interactions.pairs`, the features of each, and those of each user.

    A visit is a user's events of one time, such as the lines of an order.
    """
    user = events.user
    days = (present[user] - np.nan_to_num(events.time)).clip(0) / _DAY
    starts = np.ones(len(user), bool)
    starts[1:] = (np.diff(user) != 0) | (np.diff(days) != 0)
    visits = np.bincount(user[starts], minlength=events.n_users)
    visits_ago = np.cumsum(visits)[user] - np.cumsum(starts)
    keys, first, pair, count = np.unique(events.pairs, return_index=True, return_inverse=True, return_counts=True)
    last = np.zeros(len(keys), int)
    last[pair] = np.arange(len(pair))
    weights = [*(0.5 ** (days / life) for life in _HALF_LIVES), _VISIT_DECAY**visits_ago]
    decayed = [np.bincount(pair, each, len(keys)) for each in weights]
    pause = (days[first] - days[last]) / (count - 1).clip(1)
    logs = np.log1p([*decayed, count, days[last], days[first], pause, visits_ago[last]])
    pairs = np.stack([*logs, np.ones(len(keys)), count / visits[keys >> 32]], axis=1)
    idle = np.zeros(events.n_users)
    idle[user] = days
    novelty = (np.bincount(keys >> 32, minlength=events.n_users) + 1) / (events.user_degree + 1)
    return keys, pairs, np.stack([np.log1p(visits), np.log1p(idle), novelty], axis=1)
