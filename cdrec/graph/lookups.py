"""A lookup whose gradient is added into that of a graph layer, and so needs no table of zeros."""

from typing import Any

import torch
from torch import Tensor


def take_in_passing(vectors: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Look up rows of a table that also goes on to a graph layer: `vectors, vectors[rows]`.

    Give the first result to the layer, so that the rows' gradient is added into the layer's.
    """
    return _TakeInPassing.apply(vectors, rows)


def hands_over_gradient(node: Any) -> None:
    """Declare, in a backward pass, that the gradient of the operation's first input is a tensor of its own.

    A lookup just before it can then add in place. If other gradients join that one, autograd gives their sum a tensor
    of its own too. Any other gradient may be shared, as an addition gives one tensor to both of its terms.
    """
    producer, output = node.next_functions[0]
    if output == 0 and hasattr(producer, "owns_gradient"):
        producer.owns_gradient = True


class _TakeInPassing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        ctx.rows = rows.flatten().to(vectors.device, non_blocking=True)
        ctx.owns_gradient = False
        return vectors.detach(), vectors.index_select(0, ctx.rows).unflatten(0, rows.shape)

    @staticmethod
    def backward(ctx: Any, of_vectors: Tensor, of_rows: Tensor) -> tuple[Tensor, None]:
        total = of_vectors if ctx.owns_gradient else of_vectors.clone(memory_format=torch.contiguous_format)
        ctx.owns_gradient = False
        return total.index_add_(0, ctx.rows, of_rows.flatten(0, -2)), None
