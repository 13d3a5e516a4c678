"""One domain's view of a mixed sequence, and the choice of its encoder."""

from typing import Literal

import torch
from torch import Tensor, nn

from cdrec.data.sequences import PADDING
from cdrec.models.layers import beside, take
from cdrec.models.sequence import Shape, embed
from cdrec.nn.attention import SelfAttention
from cdrec.nn.recurrent import Recurrent

EncoderName = Literal["gru", "attention"]


def new_sequence_encoder(name: EncoderName, shape: Shape) -> nn.Module:
    return (
        Recurrent(shape.dim, shape.dim, shape.dropout)
        if name == "gru"
        else SelfAttention(shape.dim, shape.max_length, shape.dropout)
    )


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
    """Embed the items of all views in one lookup, since each lookup has a gradient of the table's size."""
    items = [view.items for view in views]
    return embed(vectors, torch.cat(items, dim=1)).split([part.shape[1] for part in items], dim=1)
