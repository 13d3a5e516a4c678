"""Fusion's signals from who has what: walks, factors, repeated co-occurrence, activity and item links.

A signal is built on one history and one domain. It answers for a block of users in two stages: a rough chance for every
item, from which candidates are retrieved, and then features of those candidates.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History, other_than, row_blocks
from cdrec.data.queries import Queries
from cdrec.graph.walks import ItemWalk, UserWalk, as_columns, as_shares, without_self
from cdrec.models.layers import take
from cdrec.models.products import linear
from cdrec.models.walk import Shoppers

_STEPS, _OTHER_DOMAIN, _RECENCY = 3, 0.5, 0.8
_RANKS = (3, 6, 12, 48)
MODES = _RANKS[-1]
_KERNELS = ((12, 3), (48, 8))  # a rank, and the sharpness of the similarity at that rank
_MOST_PAIRED_ITEMS = 300  # a longer history says little about any pair, and costs its square


class Evidence(NamedTuple):
    chances: Tensor | None  # items x users; a column's sum is the signal's weight in retrieval
    features: Callable[[Tensor], list[Tensor]]  # of users x candidates; each broadcasts to [users, candidates, any]


Signal = Callable[[Queries], Evidence]


def at(mass: Tensor, candidates: Tensor) -> Tensor:
    """From items x users to [users, candidates, 1]."""
    return mass.T.gather(1, candidates)[..., None]


def lift(chances: Tensor, candidates: Tensor) -> Tensor:
    """The log of how much likelier than by chance."""
    return at(chances, candidates).mul_(len(chances)).add_(0.05).log_()


class Neighbours:
    """What is popular with like users: those a few steps away, and those nearby in the walk's leading modes."""

    def __init__(self, history: History, shoppers: Shoppers, walk: UserWalk, modes: Tensor) -> None:
        self.shoppers, self.walk, self.modes, self.by_time = shoppers, walk, modes, history.by_time
        self.users = {rank: F.normalize(modes[:, :rank], eps=1e-6) for rank in _RANKS}
        items = [shoppers.users_of_items.mean(users) for users in self.users.values()]
        # An item's vector is long where its users agree.
        self.items, self.agreement = torch.cat(items, dim=1), torch.stack([each.norm(dim=1) for each in items], dim=1)

    def __call__(self, queries: Queries) -> Evidence:
        steps = list(self.walk.steps(queries, _STEPS))
        # One step from a user's items, seen in the modes, is that user's own place there. It also places new users.
        place = steps[0].T @ self.modes
        directions = {rank: F.normalize(place[:, :rank], eps=1e-9) for rank in _RANKS}
        nearby = [
            without_self(linear(self.users[rank], directions[rank] * sharpness).exp_(), queries)
            for rank, sharpness in _KERNELS
        ]
        recent = list(self.walk.steps(queries, 2, _RECENCY)) if self.by_time else []
        portions = [self.shoppers.portions(mass) for mass in (*steps, *nearby, steps[0].square(), *recent)]
        weights = (0.1, 0.2, 0.2, 0.5, 0.25)

        def features(candidates: Tensor) -> list[Tensor]:
            by_rank = torch.stack([F.pad(each, _margins(rank)) for rank, each in directions.items()], dim=2)
            lengths = torch.stack([steps[0].sum(0), *(place[:, :rank].norm(dim=1) for rank in _RANKS)], dim=1)
            return [
                *(lift(self.shoppers.items(each), candidates) for each in portions),
                take(self.items, candidates) @ by_rank,
                take(self.agreement, candidates),
                lengths.add_(1e-4).log_()[:, None],
            ]

        blend = torch.zeros_like(portions[0])
        for weight, each in zip(weights, portions, strict=False):
            blend.add_(each, alpha=weight)
        return Evidence(self.shoppers.items(blend), features)


def _margins(rank: int) -> tuple[int, int]:
    """The columns of `Neighbours.items` before and after those of this rank."""
    before = sum(_RANKS[: _RANKS.index(rank)])
    return before, sum(_RANKS) - before - rank


def user_walks(history: History, domain: Domain, device: torch.device) -> dict[str, UserWalk]:
    """With and without the other domain, so that the ranker can ignore it."""
    shares = {"alone": 0.0} | ({"joined": _OTHER_DOMAIN} if len(history.source) else {})
    return {
        f"{domain}_{name}": UserWalk(history, {domain: 1, other_than(domain): share}, device)
        for name, share in shares.items()
    }


class Companions:
    """How often the user's items of one domain stood beside the candidate, where that was more than once."""

    def __init__(self, history: History, of: Domain, domain: Domain, device: torch.device) -> None:
        self.columns, self.device = history.pooled_items(DOMAINS, of), device
        is_modest = np.maximum(history[of].user_degree, history[domain].user_degree) <= _MOST_PAIRED_ITEMS
        by_item, owned = history[of].matrix[is_modest].T.tocsr(), history[domain].matrix[is_modest]
        blocks = []
        for rows in row_blocks(by_item @ np.diff(owned.indptr).astype(np.int64)):
            together = by_item[rows] @ owned
            together.data *= together.data - 1
            together.eliminate_zeros()
            blocks.append(together)
        self.pairs = (sparse.vstack(blocks) * history[of].item_degree.clip(1)[:, None] ** -0.5).tocsr()

    def __call__(self, queries: Queries) -> Evidence:
        votes = as_columns(queries.weights()[:, self.columns] @ self.pairs, self.device)
        return Evidence(None, lambda candidates: [at(votes, candidates).mul_(3).log1p_()])


class Activity:
    """Popularity, and how active and how mainstream in each domain the user is, and the item's users are."""

    def __init__(self, history: History, domain: Domain, shoppers: Shoppers) -> None:
        self.device, columns = shoppers.users_of_items.device, []
        for each in (domain, other_than(domain)):
            column = np.zeros((history.n_items, 2), np.float32)
            column[history.pooled_items(DOMAINS, each)] = np.log(history[each].item_degree.clip(1))[:, None] ** [0, 1]
            columns.append(column)
        self.counted, self.is_target = np.hstack(columns), float(domain == "target")
        of_users = shoppers.users_of_items.mean(self._profiles(history.pooled(DOMAINS)))
        # After a filter on rare items, one with few training rows must have held-out ones, so low counts look alike.
        usual = 1 + int(np.bincount(history[domain].item_degree, minlength=2)[1:].argmax())
        self.items = torch.cat([shoppers.users_of_items.degree.clamp(min=usual).log(), of_users], dim=1)

    def _profiles(self, owned: sparse.csr_array) -> Tensor:
        counts, popularity = torch.from_numpy(owned @ self.counted).to(self.device).unflatten(1, (2, 2)).unbind(2)
        return torch.cat([counts.log1p(), popularity / counts.clamp(min=1)], dim=1)

    def __call__(self, queries: Queries) -> Evidence:
        users = F.pad(self._profiles(queries.weights()), (0, 1), value=self.is_target)
        return Evidence(None, lambda candidates: [take(self.items, candidates), users[:, None]])


class Links:
    """Walks from the user's items along the links, against them, and both ways."""

    def __init__(self, history: History, domain: Domain, links: sparse.csr_array, device: torch.device) -> None:
        if domain != "target":
            links = sparse.csr_array((history[domain].n_items,) * 2, dtype=np.float32)
        self.columns = history.pooled_items(DOMAINS, domain)
        self.walks = [(ItemWalk(edges, device), n) for edges, n in ((links, 1), (links.T, 1), (links + links.T, 3))]
        self.degrees = torch.from_numpy(np.stack([links.sum(axis=0), links.sum(axis=1)], 1)).to(device).log1p()

    def __call__(self, queries: Queries) -> Evidence:
        start = queries.weights()[:, self.columns]
        steps = [as_shares(mass) for walk, count in self.walks for mass in walk.steps(start, count)]
        return Evidence(
            steps[2] + steps[3],
            lambda candidates: [*(lift(each, candidates) for each in steps), take(self.degrees, candidates)],
        )
