"""The signal of walks between users, and their leading modes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History, other_than
from cdrec.data.products import nodes_of, owned_products
from cdrec.data.queries import Queries
from cdrec.graph.spectrum import leading_modes
from cdrec.graph.walks import UsersToItems, UserWalk
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext, lift
from cdrec.models.layers import take
from cdrec.nn.linear import linear

_STEPS = 3
_OTHER_DOMAIN = 0.5
_RECENCY = 0.8
_FEW_USERS = 1 / 3
_RANKS = (3, 6, 12, 48)
_KERNELS = ((12, 3), (48, 8))  # a rank, and the sharpness of the similarity at that rank


class Neighbours(Signal):
    """Popularity among similar users: those a few steps away, and those nearby in the walk's leading eigenvectors."""

    @classmethod
    def fit(cls, history: History, device: torch.device) -> dict[str, Tensor]:
        walks = (_user_walks(history, domain, device, _visited(history, domain)) for domain in history.next_domains)
        return {name: leading_modes(walk, _RANKS[-1]) for each in walks for name, walk in each.items()}

    @classmethod
    def instances(cls, context: SignalContext) -> list[Signal]:
        history = context.history
        has_everyone = len(context.fitted[f"{context.domain}_alone"]) == history.n_users
        users = None if has_everyone else _visited(history, context.domain)
        walks = _user_walks(history, context.domain, context.device, users)
        return [cls(context, walk, context.fitted[name].to(context.device)) for name, walk in walks.items()]

    def __init__(self, context: SignalContext, walk: UserWalk, modes: Tensor) -> None:
        self.to_items = UsersToItems.of(walk, context.history, context.domain)
        self.walk = walk
        self.modes = modes
        self.by_time = context.history.by_time
        self.users = {rank: F.normalize(modes[:, :rank], eps=1e-6) for rank in _RANKS}
        items = [self.to_items.users_of_items.mean(users) for users in self.users.values()]
        # An item's vector is long where its users agree.
        self.items = torch.cat(items, dim=1)
        self.agreement = torch.stack([each.norm(dim=1) for each in items], dim=1)

    def __call__(self, queries: Queries) -> Evidence:
        steps = list(self.walk.steps(queries, _STEPS))
        # One step from a user's items, seen in the modes, is that user's own place there. It also places new users.
        place = steps[0].T @ self.modes
        directions = {rank: F.normalize(place[:, :rank], eps=1e-9) for rank in _RANKS}
        nearby = [
            self.walk.without_self(linear(self.users[rank], directions[rank] * sharpness).exp_(), queries)
            for rank, sharpness in _KERNELS
        ]
        recent = list(self.walk.steps(queries, 2, _RECENCY)) if self.by_time else []
        portions = [self.to_items.portions(mass) for mass in (*steps, *nearby, steps[0].square(), *recent)]
        weights = (0.1, 0.2, 0.2, 0.5, 0.25)

        def features(candidates: Tensor) -> list[Tensor]:
            by_rank = torch.stack([F.pad(each, _margins(rank)) for rank, each in directions.items()], dim=2)
            lengths = torch.stack([steps[0].sum(0), *(place[:, :rank].norm(dim=1) for rank in _RANKS)], dim=1)
            return [
                *(lift(self.to_items.items(each), candidates) for each in portions),
                take(self.items, candidates) @ by_rank,
                take(self.agreement, candidates),
                lengths.add_(1e-4).log_()[:, None],
            ]

        blend = torch.zeros_like(portions[0])
        for weight, each in zip(weights, portions, strict=False):
            blend.add_(each, alpha=weight)
        return Evidence(self.to_items.items(blend), features)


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
    history: History, domain: Domain, device: torch.device, users: np.ndarray | None
) -> dict[str, UserWalk]:
    """The walks between users with and without the other domain, so that the ranker can ignore it."""
    shares = {"alone": 0.0} | ({"joined": _OTHER_DOMAIN} if len(history.source) else {})
    return {
        f"{domain}_{name}": UserWalk(history, {domain: 1, other_than(domain): share}, device, users)
        for name, share in shares.items()
    }
