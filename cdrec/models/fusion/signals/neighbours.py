"""The signal of walks between users, and their leading modes."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.arrays import binary_matrix
from cdrec.data.history import DOMAINS, Domain, History, other_than
from cdrec.data.products import nodes_of, owned_products
from cdrec.data.queries import Queries
from cdrec.graph.mass import Candidates, DenseMass, Edges, Mass
from cdrec.graph.spectrum import leading_modes
from cdrec.graph.walks import UsersToItems, UserWalk
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext, joined, lift
from cdrec.models.layers import take
from cdrec.nn.linear import linear

_STEPS = 3
_OTHER_DOMAIN = 0.5
_RECENCY = 0.8
_FEW_USERS = 1 / 3
_RANKS = (3, 6, 12, 48)
_KERNELS = ((12, 3), (48, 8))  # a rank, and the sharpness of the similarity at that rank
_WEIGHTS = (0.1, 0.2, 0.2, 0.5, 0.25)  # of the steps and the kernels, in retrieval
_BRIDGES = 128
_GROUPS = 512
_NEAREST_GROUPS = 6
_ITEMS_A_GROUP = 400
type _Reached = tuple[list[Mass], Callable[[Candidates], Tensor]]  # chances, and each walk's share on the candidates


class Neighbours(Signal):
    """Popularity among similar users: those a few steps away, and those nearby in the walk's leading eigenvectors."""

    reason = "people with like tastes chose this"

    @classmethod
    def fit(cls, history: History, device: torch.device) -> dict[str, Tensor]:
        walks = (_user_walks(history, domain, device, _visited(history, domain)) for domain in history.next_domains)
        return {name: leading_modes(walk, _RANKS[-1]) for each in walks for name, walk in each.items()}

    @classmethod
    def instances(cls, context: SignalContext) -> list[Signal]:
        history = context.history
        has_everyone = len(context.fitted[f"{context.domain}_alone"]) == history.n_users
        users = None if has_everyone else _visited(history, context.domain)
        walks = _user_walks(history, context.domain, context.device, users, context.pruned)
        return [cls(context, walk, context.fitted[name].to(context.device)) for name, walk in walks.items()]

    def __init__(self, context: SignalContext, walk: UserWalk, modes: Tensor) -> None:
        owned = walk.owned[:, nodes_of(context.history, DOMAINS, context.domain)]
        degree = owned.sum(axis=1)
        events = owned / np.sqrt(np.where(degree > 0, degree, 1))[:, None]
        self.to_items = Edges(events, context.device, walk.pruned)
        self.root = torch.from_numpy(np.sqrt(degree)[:, None]).to(context.device, torch.float32)
        self.walk = walk
        self.modes = modes
        self.by_time = context.history.by_time
        self.users = {rank: F.normalize(modes[:, :rank], eps=1e-6) for rank in _RANKS}
        users_of_items = UsersToItems(owned, context.device).users_of_items
        items = [users_of_items.mean(users) for users in self.users.values()]
        # An item's vector is long where its users agree.
        self.items = torch.cat([*items, torch.stack([each.norm(dim=1) for each in items], dim=1)], dim=1)
        self.groups = [_Groups(self.users[rank], events) for rank, _ in _KERNELS if walk.pruned]

    def __call__(self, queries: Queries) -> Evidence:
        steps = list(self.walk.steps(queries, _STEPS))
        # One step from a user's items, seen in the modes, is that user's own place there. It also places new users.
        place = steps[0].sum_of(self.modes)
        directions = {rank: F.normalize(place[:, :rank], eps=1e-9) for rank in _RANKS}
        sharpened = [directions[rank] * sharpness for rank, sharpness in _KERNELS]
        recent = list(self.walk.steps(queries, 2, _RECENCY)) if self.by_time else []
        others = [steps[0].squared(), *recent]
        chances, arrivals = (
            self._pruned(steps, sharpened, others)
            if self.walk.pruned
            else self._whole(queries, steps, sharpened, others)
        )

        def features(candidates: Candidates) -> list[Tensor]:
            by_rank = torch.stack([F.pad(each, _margins(rank)) for rank, each in directions.items()], dim=2)
            lengths = torch.stack([steps[0].totals(), *(place[:, :rank].norm(dim=1) for rank in _RANKS)], dim=1)
            vectors, agreement = take(self.items, candidates.items).tensor_split([sum(_RANKS)], dim=2)
            return [
                lift(arrivals(candidates), candidates),
                vectors @ by_rank,
                agreement,
                lengths.add_(1e-4).log_()[:, None],
            ]

        return Evidence(chances, features)

    def _whole(self, queries: Queries, steps: list[Mass], directions: list[Tensor], others: list[Mass]) -> _Reached:
        """From the users to the items, along every edge. `others` give features, and no chances."""
        nearby = [
            self.walk.without_self(DenseMass(linear(self.users[rank], direction).exp_()), queries)
            for (rank, _), direction in zip(_KERNELS, directions, strict=True)
        ]
        masses = steps + nearby + others
        totals = torch.cat([mass.sum_of(self.root) for mass in masses], dim=1).clamp_(min=1e-12)  # on the items
        blend = torch.zeros_like(steps[0].dense())
        for mass, total, weight in zip(masses, totals.T, _WEIGHTS, strict=False):
            blend.addcmul_(mass.dense(), weight / total)
        chances = [self.to_items.step(DenseMass(blend))]
        return chances, lambda candidates: self.to_items.arrivals(masses, candidates) / totals[:, None]

    def _pruned(self, steps: list[Mass], directions: list[Tensor], others: list[Mass]) -> _Reached:
        nearby = [groups.items(each) for groups, each in zip(self.groups, directions, strict=True)]
        masses = [
            each.shares() for each in (*map(self.to_items.step, steps), *nearby, *map(self.to_items.step, others))
        ]
        chances = [mass.shares(weight) for mass, weight in zip(masses, _WEIGHTS, strict=False)]
        return chances, lambda candidates: joined([mass.at(candidates) for mass in masses])


class _Groups:
    """The users pooled around a few of them, so that finding the nearby ones costs the same on any graph."""

    def __init__(self, users: Tensor, events: sparse.csr_array) -> None:
        """`events` is users x items."""
        self.centres = users[:_GROUPS]  # users are numbered by a hash
        group = torch.cat([linear(block, self.centres).argmax(1) for block in users.split(1 << 13)]).cpu().numpy()
        members = binary_matrix(group, np.arange(len(group)), (len(self.centres), len(group)))
        self.to_items = Edges(members @ events, users.device, pruned=True, fan_out=_ITEMS_A_GROUP)

    def items(self, directions: Tensor) -> Mass:
        return self.to_items.step(DenseMass(linear(self.centres, directions).exp_()), _NEAREST_GROUPS)


def _margins(rank: int) -> tuple[int, int]:
    """The columns of `Neighbours.items` before and after those of this rank."""
    before = sum(_RANKS[: _RANKS.index(rank)])
    return before, sum(_RANKS) - before - rank


def _visited(history: History, domain: Domain) -> np.ndarray | None:
    """The users who have one of the domain's products, if they are few, and else None for all.

    The others can only pass a walk on. With large or many sources they would be most of its cost.
    """
    users = np.flatnonzero(owned_products(history, DOMAINS)[:, nodes_of(history, DOMAINS, domain)].sum(axis=1))
    return users if len(users) < _FEW_USERS * history.n_users else None


def _user_walks(
    history: History, domain: Domain, device: torch.device, users: np.ndarray | None, pruned: bool = False
) -> dict[str, UserWalk]:
    """The walks between users with and without the other domain, so that the ranker can ignore it."""
    shares = {"alone": 0.0} | ({"joined": _OTHER_DOMAIN} if len(history.source) else {})
    return {
        f"{domain}_{name}": UserWalk(history, {domain: 1, other_than(domain): share}, device, users, pruned, _BRIDGES)
        for name, share in shares.items()
    }
