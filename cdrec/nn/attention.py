"""Causal self-attention. Rows are padded on the right, so no real slot can see padding, and none needs a mask."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.nn.dropout import Dropout, dropout
from cdrec.nn.mlp import Dense

_EPSILON = 1e-8


class SelfAttention(nn.Module):
    """SASRec's stack of causal self-attention blocks, over `sqrt(dim) x + positions`.

    A position counts from a row's first event.
    """

    def __init__(
        self, dim: int, max_length: int, dropout: float, blocks: int = 2, heads: int = 1, project: bool = False
    ) -> None:
        super().__init__()
        self.positions = nn.Parameter(nn.init.xavier_uniform_(torch.empty(max_length, dim)))
        self.dropout = dropout
        self.blocks = nn.Sequential(*(_Block(dim, heads, dropout, project) for _ in range(blocks)))
        self.norm = nn.LayerNorm(dim, _EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.add(self.positions[: x.shape[1]], x, alpha=x.shape[2] ** 0.5)
        return self.norm(self.blocks(dropout(x, self.dropout, self.training)))


class _Block(nn.Module):
    """One layer of causal attention, then a feed-forward network.

    As in SASRec's code: the residuals add the normalised input, and keys and values are not normalised.
    """

    def __init__(self, dim: int, heads: int, dropout: float, project: bool) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.before_attention = nn.LayerNorm(dim, _EPSILON)
        self.before_network = nn.LayerNorm(dim, _EPSILON)
        self.query, self.key, self.value, self.inner, self.outer = (Dense(dim, dim) for _ in range(5))
        self.projection = Dense(dim, dim) if project else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        normed = self.before_attention(x)
        attended = _attend((self.query(normed), self.key(x), self.value(x)), self.heads, self._drop)
        x = self.before_network(normed + self.projection(attended))
        return x + self._drop(self.outer(self._drop(self.inner(x).relu_())))

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.dropout, self.training)


class PostNormAttention(nn.Module):
    """The Transformer's attention layer, causal: `LN(x + dropout(MultiHead(x)))`."""

    def __init__(self, dim: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.inputs = Dense(dim, 3 * dim)
        self.projection = Dense(dim, dim)
        self.drop = Dropout(dropout)
        self.norm = nn.LayerNorm(dim)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.drop(self.projection(_attend(self.inputs(x).chunk(3, 2), self.heads, self.drop))))


def _attend(parts: Sequence[Tensor], heads: int, drop: Callable[[Tensor], Tensor]) -> Tensor:
    """`drop(softmax(Q K^T / sqrt(width))) V` for each head, where no slot sees a later one."""
    query, key, value = (part.unflatten(2, (heads, -1)).transpose(1, 2).flatten(0, 1) for part in parts)
    slots = query.shape[1]
    later = query.new_full((slots, slots), -torch.inf).triu(1)
    weights = torch.baddbmm(later, query, key.mT, alpha=query.shape[2] ** -0.5).softmax(2)
    return (drop(weights) @ value).unflatten(0, (-1, heads)).transpose(1, 2).flatten(2)


def masked_softmax(logits: Tensor, allowed: Tensor) -> Tensor:
    """The softmax over the allowed entries of the last axis. A row with nothing allowed gets zeros."""
    return F.softmax(logits.masked_fill(~allowed, torch.finfo(logits.dtype).min), dim=-1) * allowed
