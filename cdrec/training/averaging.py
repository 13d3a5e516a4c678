"""The mean of the weights over an epoch, which lacks most of the noise of its last steps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

_STEPS_APART = 4


class WeightMean:
    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._weights = weights
        self._means = [torch.zeros_like(each) for each in weights]
        self._steps = 0

    def after_step(self) -> None:
        samples, skipped = divmod(self._steps, _STEPS_APART)
        for mean, weight in zip(self._means, self._weights, strict=True) if not skipped else ():
            mean.lerp_(weight.detach(), 1 / (samples + 1))
        self._steps += 1

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Put the means into the model for a while. Training then goes on from where it was."""
        self._swap()
        try:
            yield
        finally:
            self._swap()
            self._steps = 0

    def _swap(self) -> None:
        for mean, weight in zip(self._means, self._weights, strict=True):
            held = weight.detach().clone()
            weight.detach().copy_(mean)
            mean.copy_(held)
