"""SimGCL's perturbation `x + sign(x) * noise`, with noise that is drawn once for many steps."""

import torch
from torch import Tensor
from torch.nn import functional as F

_SPARE_ROWS = 4096


class NoisePool:
    """Non-negative random vectors of one length, `length * normalize(uniform)`, for the rows of a table.

    Drawing costs more than a graph layer does, so each use takes a random slice of one larger draw.
    """

    def __init__(self, table: Tensor, length: float) -> None:
        self._rows = len(table)
        drawn = torch.rand(self._rows + _SPARE_ROWS, table.shape[1], device=table.device)
        self._vectors = F.normalize(drawn).mul_(length)

    def sample(self) -> Tensor:
        return self._vectors.narrow(0, int(torch.randint(_SPARE_ROWS, ())), self._rows)


def perturb_(x: Tensor, noise: Tensor) -> None:
    """`x += sign(x) * noise`, in place and unseen by autograd, since a sign has no gradient."""
    x.detach().addcmul_(x.detach().sign(), noise)
