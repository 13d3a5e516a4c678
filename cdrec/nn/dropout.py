"""Dropout with masks from a pool that is drawn once."""

from functools import lru_cache

import torch
from torch import Tensor, nn

_MASK_STARTS = 1 << 20


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Inverted dropout, `x * mask / (1 - rate)`.

    On the CPU, drawing a mask costs ten times as much as applying it, so it is a random slice of a pool.
    """
    if not training or not rate or x.device.type != "cpu":
        return nn.functional.dropout(x, rate, training)
    pool = _mask_pool(rate, 1 << (x.numel() + _MASK_STARTS).bit_length())
    return x * pool.narrow(0, int(torch.randint(_MASK_STARTS, ())), x.numel()).view(x.shape)


class Dropout(nn.Dropout):
    """`dropout` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


@lru_cache(maxsize=8)
def _mask_pool(rate: float, size: int) -> Tensor:
    return torch.rand(size, generator=torch.Generator().manual_seed(size)).ge_(rate).div_(1 - rate)
