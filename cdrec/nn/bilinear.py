"""BiTGCF's node update `E + M + M * E`, in fewer passes than autograd would make."""

from typing import Any

import torch
from torch import Tensor


def sum_and_product(nodes: Tensor, messages: Tensor) -> Tensor:
    """`nodes + messages + messages * nodes`."""
    return _SumAndProduct.apply(nodes, messages)


class _SumAndProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, nodes: Tensor, messages: Tensor) -> Tensor:
        ctx.save_for_backward(nodes, messages)
        return torch.addcmul(nodes, messages, nodes).add_(messages)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        nodes, messages = ctx.saved_tensors
        return torch.addcmul(gradient, gradient, messages), torch.addcmul(gradient, gradient, nodes)
