"""DCDCSR (Zhu et al., IJCAI 2018): users move towards a blend of their two vectors, and items are trained again."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import Domain, History
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, take
from cdrec.models.losses import bpr, l2
from cdrec.nn.mlp import tanh_map

_VALUES_AT_ONCE = 1 << 24
_TINY = 1e-9


def benchmark_vectors(history: History, source: Tensor, target: Tensor, neighbours: int) -> Tensor:
    """Each user's `g p_source + (1 - g) p_target`, where `g` is the source's share of the user's rows.

    A user whom the source lacks borrows a source vector and degree from the shared users nearest in the target.
    """
    in_source, in_target = history.source.user_degree, history.target.user_degree
    shared, lacking, degree, own_degree = (
        torch.from_numpy(each).to(source.device)
        for each in (
            history.shared_users,
            np.flatnonzero(in_source == 0),
            in_source.astype(np.float32),
            in_target,
        )
    )
    source = source.clone()
    directions = F.normalize(target[shared])
    for users in lacking.split(max(1, _VALUES_AT_ONCE // max(len(shared), neighbours * source.shape[1]))):
        cosines, nearest = (F.normalize(target[users]) @ directions.T).topk(min(neighbours, len(shared)))
        weights = F.normalize(cosines.clamp(min=_TINY), p=1)
        source[users] = (weights[..., None] * source[shared[nearest]]).sum(1)
        degree[users] = degree[shared[nearest]].mean(1)
    return target.lerp(source, (degree / (degree + own_degree))[:, None])


def scaled(vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each vector with its entries from -1 to 1, and the midpoint and half-range that undo this."""
    low, high = vectors.aminmax(dim=1, keepdim=True)
    middle = (high + low) / 2
    half = ((high - low) / 2).clamp(min=_TINY)
    return (vectors - middle) / half, middle, half


class BenchmarkMap(Model):
    """A tanh network `f` from a user's scaled target vector to the scaled benchmark, fitted by squared error."""

    replayable = True

    def __init__(self, users: Tensor, benchmarks: Tensor, *, hidden: int) -> None:
        super().__init__()
        self.map = nn.Sequential(tanh_map(users.shape[1], hidden), nn.Tanh())
        self.inputs, self.middle, self.half_range = scaled(users)
        self.answers = scaled(benchmarks)[0]

    def loss(self, batch: tuple[Tensor]) -> Tensor:
        (user,) = batch
        return F.mse_loss(self.map(self.inputs[user]), self.answers[user])

    @torch.no_grad()
    def moved_users(self) -> Tensor:
        """Every user's `f(scaled p_target)`, on that vector's own scale."""
        return self.map(self.inputs) * self.half_range + self.middle


class DCDCSR(Model):
    """The last phase: `score(u, i) = p'_u . q_i`, where only the items are trained, with BPR."""

    replayable = True

    def __init__(self, users: Tensor, items: Tensor, *, l2: float) -> None:
        super().__init__()
        self.users = nn.Parameter(users, requires_grad=False)
        self.items = nn.Parameter(items.clone())
        self.l2 = l2

    def loss(self, batch: Triples) -> Tensor:
        items = take(self.items, batch.items)
        return bpr((self.users[batch.user, None] * items).sum(2)) + self.l2 * l2(items)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return dot_scorer(self.users, self.items)
