"""Solve a symmetric positive definite system, for many right-hand sides at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from cdrec.errors import DivergenceError

_TOLERANCE = 1e-6  # of a residual's length, beside its right-hand side's
_MOST_STEPS = 2000


def solve(product: Callable[[Tensor], Tensor], right: Tensor) -> Tensor:
    """The `x` with `product(x) = right`. Each column stops by itself, so none depends on the others."""
    solution = torch.zeros_like(right)
    residual = right.clone()
    direction = right.clone()
    squares = residual.square().sum(0)
    enough = squares * _TOLERANCE**2
    for _ in range(_MOST_STEPS):
        if not (is_open := squares > enough).any():
            return solution
        image = product(direction)
        step = (squares / (direction * image).sum(0)).where(is_open, 0)
        solution.addcmul_(direction, step)
        residual.addcmul_(image, step, value=-1)
        earlier, squares = squares, residual.square().sum(0)
        torch.addcmul(residual, direction, (squares / earlier).where(is_open, 0), out=direction)
    raise DivergenceError(f"A linear system was not solved in {_MOST_STEPS:,} steps. Give a larger --penalty.")
