"""Building blocks that models share."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from cdrec.models.base import DotScorer, PairScorer, Triples
from cdrec.models.products import linear

Affine = tuple[Tensor, Tensor]  # weight and bias

# Hidden values in one block of a pairwise network: what a CPU's cache holds, or enough to fill a GPU.
_PAIR_BLOCK = {"cpu": 1 << 20, "cuda": 1 << 27}
_MASK_STARTS = 1 << 20


def table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, width)))


def beside(x: Tensor, other: Tensor) -> Tensor:
    """`x` on the other's device. The host does not wait for the copy."""
    return x.to(other.device, non_blocking=True)


def take(vectors: Tensor, rows: Tensor) -> Tensor:
    """`vectors[rows]`, with a gradient that is faster and, on the CPU, repeats exactly."""
    return vectors.index_select(0, beside(rows, vectors).flatten()).unflatten(0, rows.shape)


def take_in_passing(vectors: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """`vectors` for a graph layer, and `vectors[rows]`, whose gradient then needs no table of zeros."""
    return _TakeInPassing.apply(vectors, rows)


class _TakeInPassing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        ctx.rows = rows
        return vectors.detach(), take(vectors, rows)

    @staticmethod
    def backward(ctx: Any, of_vectors: Tensor, of_rows: Tensor) -> tuple[Tensor, None]:
        # A sum over edges gives a gradient that nothing else holds.
        return of_vectors.index_add_(0, ctx.rows.flatten(), of_rows.flatten(0, -2)), None


def node_rows(batch: Triples, first_item: int) -> Tensor:
    """Each example's rows in a node table: user, positive, negatives."""
    return torch.cat([batch.user[:, None], batch.items + first_item], dim=1)


def dot_scores(vectors: Tensor) -> Tensor:
    """Scores of each example's items, from vectors laid out as `node_rows`."""
    user, items = vectors.split([1, vectors.shape[1] - 1], dim=1)
    return (user * items).sum(-1)


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """On the CPU, drawing a mask costs ten times as much as applying it, so it is a random stretch of a stock."""
    if not training or not rate or x.device.type != "cpu":
        return nn.functional.dropout(x, rate, training)
    stock = _mask_stock(rate, 1 << (x.numel() + _MASK_STARTS).bit_length())
    return x * stock.narrow(0, int(torch.randint(_MASK_STARTS, ())), x.numel()).view(x.shape)


@lru_cache(maxsize=8)
def _mask_stock(rate: float, size: int) -> Tensor:
    return torch.rand(size, generator=torch.Generator().manual_seed(size)).ge_(rate).div_(1 - rate)


class Dense(nn.Linear):
    """With Xavier's weights, a bias of zero, and the faster product."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def linear_stack(widths: Sequence[int]) -> nn.ModuleList:
    return nn.ModuleList(Dense(inputs, outputs) for inputs, outputs in pairwise(widths))


def affine_maps(stack: Iterable[nn.Module]) -> list[Affine]:
    return [(layer.get_parameter("weight"), layer.get_parameter("bias")) for layer in stack]


def split_tower(tower: nn.Module, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor, list[Affine]]:
    """Of a network over [user; item]: what each of the two adds to its first layer, and its other layers."""
    (weight, bias), *rest = affine_maps(tower.children())
    user_weight, item_weight = weight.chunk(2, dim=1)
    return linear(users, user_weight, bias), linear(items, item_weight), rest


def finish_mlp(first: Tensor, layers: Sequence[Affine], rate: float = 0, training: bool = False) -> Tensor:
    """The logit of a ReLU network, from its first layer's output (which is overwritten) and its other layers."""
    for weight, bias in layers:
        first = linear(dropout(first.relu_(), rate, training), weight, bias)
    return first.squeeze(-1)


def dot_scorer(users: Tensor | Callable[[Tensor], Tensor], items: Tensor, biases: Tensor | None = None) -> DotScorer:
    """`users` is a table, or gives the vectors of some users."""
    vectors = partial(take, users) if isinstance(users, Tensor) else users

    def score(user: Tensor, item: Tensor | slice) -> Tensor:
        return linear(vectors(user), items[item], None if biases is None else biases[item])

    return DotScorer(score, vectors, items, biases)


def mlp_scorer(user_part: Tensor, item_part: Tensor, layers: Sequence[Affine]) -> PairScorer:
    """Scores every pair with a network whose first layer is `user_part[u] + item_part[i]`."""
    pairs = max(1, _PAIR_BLOCK[item_part.device.type] // item_part.shape[1])

    def score(user: Tensor, item: Tensor | slice) -> Tensor:
        chosen = item_part[item]
        scores, users_at_once = chosen.new_empty(len(user), len(chosen)), max(1, pairs // len(chosen))
        for items, columns in zip(chosen.split(pairs), scores.split(pairs, dim=1), strict=True):
            for users, out in zip(user_part[user].split(users_at_once), columns.split(users_at_once), strict=True):
                out.copy_(finish_mlp(users[:, None] + items, layers))
        return scores

    return PairScorer(score)
