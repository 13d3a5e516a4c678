"""Dense matrix products.

On AMD processors with AVX-512, oneDNN's take less than half the time of torch's default, MKL's. Without it they gain
nothing, and their calls cost more.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_LEAST_WORK = 1 << 21  # multiplications; below it the call costs more than it saves
_NARROW = 64
_ONEDNN_PAYS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, as `torch.nn.functional.linear`."""
    suits = x.device.type == "cpu" and x.dtype == torch.float32 and len(weight) > 1
    if not (suits and x.numel() * len(weight) >= _LEAST_WORK and _ONEDNN_PAYS):
        return F.linear(x, weight, bias)
    return _Linear.apply(x, weight, bias)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias` by oneDNN.

    Reads a transposed `weight` where it lies, and copies a transposed `x`.
    """
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias).detach()  # not a view, so that it can be changed in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        rows = gradient.reshape(-1, len(weight))
        of_weight = None
        if wants_weight:
            inputs = x.reshape(len(rows), -1)
            # Transposing `inputs` pays only against a wide gradient.
            of_weight = _product(inputs.T, rows.T).T if len(weight) > _NARROW else rows.T @ inputs
        return _product(gradient, weight.T) if wants_x else None, of_weight, rows.sum(0) if wants_bias else None
