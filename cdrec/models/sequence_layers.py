"""Causal encoders of [rows, slots, dim] inputs, and one domain's view of a mixed sequence.

Rows are padded on the right, so no real slot can see padding, and no encoder needs a mask for it.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.sequences import PADDING
from cdrec.models.layers import Dense, beside, dropout, table, take
from cdrec.models.products import linear
from cdrec.models.sequence import Shape, embed

EncoderName = Literal["gru", "attention"]
_EPSILON = 1e-8


class Recurrent(nn.Module):
    def __init__(self, inputs: int, hidden: int, dropout: float = 0) -> None:
        super().__init__()
        self.gru, self.dropout = nn.GRU(inputs, hidden, batch_first=True), dropout

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(dropout(x, self.dropout, self.training))[0]


class GatedUpdate(nn.GRUCell):
    """torch's cell, on the faster matrix product."""

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        assert hx is not None
        widths = [2 * self.hidden_size, self.hidden_size]
        gates, new = linear(input, self.weight_ih, self.bias_ih).split(widths, dim=-1)
        own_gates, own = linear(hx, self.weight_hh, self.bias_hh).split(widths, dim=-1)
        reset, keep = (gates + own_gates).sigmoid_().chunk(2, dim=-1)
        return torch.addcmul(new, reset, own).tanh_().lerp(hx, keep)


class SelfAttention(nn.Module):
    """SASRec's stack. A position counts from a row's first event."""

    def __init__(self, shape: Shape, blocks: int = 2, heads: int = 1, project: bool = False) -> None:
        super().__init__()
        self.positions, self.dropout = table(shape.max_length, shape.dim), shape.dropout
        self.blocks = nn.Sequential(*(_Block(shape.dim, heads, shape.dropout, project) for _ in range(blocks)))
        self.norm = nn.LayerNorm(shape.dim, _EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.add(self.positions[: x.shape[1]], x, alpha=x.shape[2] ** 0.5)
        return self.norm(self.blocks(dropout(x, self.dropout, self.training)))


class _Block(nn.Module):
    """As in SASRec's code: the residuals add the normalised input, and keys and values are not normalised."""

    def __init__(self, dim: int, heads: int, dropout: float, project: bool) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.before_attention, self.before_network = nn.LayerNorm(dim, _EPSILON), nn.LayerNorm(dim, _EPSILON)
        self.query, self.key, self.value, self.inner, self.outer = (Dense(dim, dim) for _ in range(5))
        self.projection = Dense(dim, dim) if project else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        normed, slots = self.before_attention(x), x.shape[1]
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2).flatten(0, 1)
            for part in (self.query(normed), self.key(x), self.value(x))
        )
        later = x.new_full((slots, slots), -torch.inf).triu(1)
        weights = torch.baddbmm(later, query, key.mT, alpha=query.shape[2] ** -0.5).softmax(2)
        attended = (self._drop(weights) @ value).unflatten(0, (-1, self.heads)).transpose(1, 2).flatten(2)
        x = self.before_network(normed + self.projection(attended))
        return x + self._drop(self.outer(self._drop(self.inner(x).relu_())))

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.dropout, self.training)


def new_sequence_encoder(name: EncoderName, shape: Shape) -> nn.Module:
    return Recurrent(shape.dim, shape.dim, shape.dropout) if name == "gru" else SelfAttention(shape)


class DomainView:
    """One domain's events of a mixed batch, moved together to the left."""

    def __init__(self, items: Tensor, is_own: Tensor) -> None:
        self.count = is_own.cumsum(1)  # own events up to each slot of the mixed batch
        self.slots = torch.argsort((~is_own).byte(), dim=1, stable=True)[:, : max(1, int(self.count.max()))]
        self.items = items.masked_fill(~is_own, PADDING).gather(1, self.slots)

    def latest(self, states: Tensor, row: Tensor, slot: Tensor) -> Tensor:
        """The state of the last own event at or before a slot of the mixed batch; zeros if there is none."""
        count = self.count[row, slot]
        return (
            take(states.flatten(0, 1), row * states.shape[1] + (count - 1).clamp(min=0))
            * beside(count > 0, states)[..., None]
        )


def embed_views(vectors: Tensor, views: list[DomainView]) -> tuple[Tensor, ...]:
    """In one lookup, since each has a gradient of the table's size."""
    items = [view.items for view in views]
    return embed(vectors, torch.cat(items, dim=1)).split([part.shape[1] for part in items], dim=1)


def masked_softmax(logits: Tensor, allowed: Tensor) -> Tensor:
    """Over the last axis. A row with nothing allowed gets zeros."""
    return F.softmax(logits.masked_fill(~allowed, torch.finfo(logits.dtype).min), dim=-1) * allowed
