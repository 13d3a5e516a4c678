"""The contract between a model and the shared training loop and evaluator."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from cdrec.data.history import TARGET_ONLY, Domain, History
from cdrec.memo import Memo

Scorer = Callable[[Tensor], Tensor]
"""Maps user numbers to a users x items matrix of finite scores over a whole domain. Higher is better."""


@dataclass(frozen=True)
class PairScorer:
    """A `Scorer` that can also score just some of the items, which makes validation several times as quick."""

    among: Callable[[Tensor, Tensor | slice], Tensor]

    def __call__(self, user: Tensor) -> Tensor:
        return self.among(user, slice(None))


@dataclass(frozen=True)
class DotScorer(PairScorer):
    """A scorer by dot products of user and item vectors, which can therefore be exported."""

    users: Callable[[Tensor], Tensor]
    items: Tensor
    biases: Tensor | None


@dataclass(frozen=True, eq=False)
class SparseScorer:
    """A scorer that gives most items their `usual` score, whoever asks. Ranks then need no pass over the catalogue."""

    usual: np.ndarray  # float32, for each item
    own: Callable[[np.ndarray], sparse.csr_array]  # some users' other scores, in float32 and with sorted indices

    @cached_property
    def most_usual(self) -> float:
        return self.usual.max()

    def __call__(self, user: Tensor) -> Tensor:
        own = self.own(user.cpu().numpy()).tocoo()
        scores = np.tile(self.usual, (len(user), 1))
        scores[own.coords] = own.data
        return torch.from_numpy(scores).to(user.device)


class Reason(NamedTuple):
    """One part of an explanation: a cause of a user's list, and its share."""

    kind: str
    share: float
    cause: int | None = None  # an item, numbered as in `History.pooled`
    of_item: int | None = None  # the recommended one; None if it shaped them all


class Triples(NamedTuple):
    """A batch of users, each with one positive item and some negatives."""

    user: Tensor  # [batch]
    items: Tensor  # [batch, 1 + negatives], the positive first


class UserPairs(NamedTuple):
    """Each user's examples in both domains, side by side. Axis 1 follows `DOMAINS`."""

    user: Tensor  # [batch]
    items: Tensor  # [batch, 2, 1 + negatives]
    labels: Tensor  # like `items`; one positive per domain, in a random place
    share: Tensor  # [batch, 2, 1]: 1 over how often the user's rows repeat in that domain; 0 where there are none


class SequenceBatch(NamedTuple):
    """A batch of users' item sequences.

    It stays on the CPU, because it decides a step's shapes. `take` and `beside` send its parts to the weights.
    """

    user: Tensor  # [batch]
    items: Tensor  # [batch, events], oldest first, numbered as in `History.pooled` and padded on the right
    usual_targets: float  # of a batch this size. Lengths differ between batches, and every target should weigh the same


class Model(nn.Module):
    """The base class of recommenders. Its class attributes declare what a model can do, and commands go by them.

    A model without gradients needs only `scorer`. Parameters that require gradients count as tuned.
    """

    domains = TARGET_ONLY  # the domains whose items it can score
    deterministic = False  # true if no seed can change its scores
    scores_strangers = False  # true if `scorer` needs nothing of a user but the events in its `history`
    reads_new_items = False  # true if an event on an item without training rows tells it something, as by content
    is_personal = True  # false if a user's items do not point to any others
    reads_order = False  # true if it predicts what follows its input, which must then come before the case
    replayable = False  # true if all steps of an epoch run the same operations on the same shapes, all on the device
    decouples_decay = False  # true if its weight decay is AdamW's, and no part of the gradient

    _kept: Memo | None = None

    def freeze(self) -> None:
        """Declare that the weights will not change again."""
        for part in self.modules():
            if isinstance(part, Model):
                part._kept = Memo()

    def kept[Kept](self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """What a scorer needs whoever its users are. A frozen model builds it once, and not for each new user."""
        return build() if self._kept is None else self._kept.kept(key, build)

    @classmethod
    def explains(cls) -> bool:
        return cls.explain is not Model.explain

    def scorer(self, domain: Domain, history: History) -> Scorer:
        """A function from users to their scores over all items of `domain`.

        Called in evaluation mode and without gradients; valid until the weights change.

        `history` holds the events that every model may read for the cases being ranked: the training events and, under
        a split by time, all others before the case. A model that computes a user from events reads them here.
        """
        raise NotImplementedError

    def explain(self, domain: Domain, history: History, user: int, items: np.ndarray) -> list[Reason]:
        """The reasons why these items were recommended to the user."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor:
        """The objective on one batch of the sampler that the recipe pairs with this model."""
        raise NotImplementedError

    def solve_epoch(self) -> float:
        """Run one epoch without a sampler or gradients, and return the objective."""
        raise NotImplementedError

    def item_parameters(self) -> list[Tensor]:
        """The parameters that learn at `item_lr`, where the settings have one."""
        return []

    def own_rates(self) -> list[tuple[list[Tensor], float]]:
        """Other parameters that do not learn at `lr`, each group with its rate."""
        return []

    def start_epoch(self, rng: np.random.Generator) -> None:
        """Redraw whatever changes once an epoch, such as graph views."""
