"""Building blocks that models share."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from cdrec.models.base import Scorer, Triples
from cdrec.models.products import linear

Affine = tuple[Tensor, Tensor]  # weight and bias

# Hidden values in one block of a pairwise network: what a CPU's cache holds, or enough to fill a GPU.
_PAIR_BLOCK = {"cpu": 1 << 19, "cuda": 1 << 27}


def table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, width)))


def take(vectors: Tensor, rows: Tensor) -> Tensor:
    """`vectors[rows]`, with a gradient that is faster and, on the CPU, repeats exactly."""
    return vectors.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def node_rows(batch: Triples, first_item: int) -> Tensor:
    """Each example's rows in a node table: user, positive, negatives."""
    return torch.cat([batch.user[:, None], batch.items + first_item], dim=1)


def dot_scores(vectors: Tensor) -> Tensor:
    """Scores of each example's items, from vectors laid out as `node_rows`."""
    user, items = vectors.split([1, vectors.shape[1] - 1], dim=1)
    return (user * items).sum(-1)


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Cuts four 16-bit draws from each random number, which on the CPU is several times faster than torch's."""
    if not training or not rate:
        return x
    bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: x.numel()].view(x.shape).to(x.dtype)
    return x * draws.ge_(rate * 2**16 - 2**15).div_(1 - rate)


class Dense(nn.Linear):
    """With Xavier's weights, a bias of zero, and the faster product."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def linear_stack(widths: Sequence[int]) -> nn.ModuleList:
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths)]
    for layer in layers:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    return nn.ModuleList(layers)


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


def dot_scorer(users: Tensor, items: Tensor) -> Scorer:
    return lambda user: linear(users[user], items)


def mlp_scorer(user_part: Tensor, item_part: Tensor, layers: Sequence[Affine]) -> Scorer:
    """Scores every pair with a network whose first layer is `user_part[u] + item_part[i]`."""
    pairs = max(1, _PAIR_BLOCK[item_part.device.type] // item_part.shape[1])
    item_blocks, users_at_once = item_part.split(pairs), max(1, pairs // len(item_part))

    def score(user: Tensor) -> Tensor:
        scores = item_part.new_empty(len(user), len(item_part))
        for items, columns in zip(item_blocks, scores.split(pairs, dim=1), strict=True):
            for users, out in zip(user_part[user].split(users_at_once), columns.split(users_at_once), strict=True):
                out.copy_(finish_mlp(users[:, None] + items, layers))
        return scores

    return score
