"""Cross-entropy over one domain's items."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from cdrec.nn.linear import linear

Output = tuple[Tensor, Tensor | None]  # a vector for each item, and perhaps a bias
_BLOCK = {"cpu": 1 << 22, "cuda": 1 << 28}  # logits held at once


def cross_entropies(states: Tensor, output: Output, targets: Tensor, negatives: int | None) -> Tensor:
    """Each row's softmax cross-entropy, over all items or over its target and a sample.

    All rows share the sample. Half of it is uniform, and half is drawn from the targets: popular items hold most of
    the softmax, and a uniform sample would rarely have them.
    """
    weight, bias = output
    if negatives is None or negatives >= len(weight):
        return F.cross_entropy(linear(states, weight, bias), targets, reduction="none")
    drawn, expected = _sample(len(weight), targets, negatives)
    own = (states * weight.index_select(0, targets)).sum(1) + (0 if bias is None else bias.index_select(0, targets))
    others = linear(states, weight.index_select(0, drawn), None if bias is None else bias.index_select(0, drawn))
    others = others - expected.log()
    logits = torch.cat([own[:, None], others.masked_fill_(drawn == targets[:, None], -torch.inf)], dim=1)
    return logits.logsumexp(1) - own


def _sample(n_items: int, targets: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The drawn items, and how often each is expected among them."""
    popular = count // 2
    uniform = torch.randint(n_items, (count - popular,), device=targets.device)
    drawn = torch.cat([uniform, targets[torch.randint(len(targets), (popular,), device=targets.device)]])
    ordered = targets.sort().values
    as_target = torch.searchsorted(ordered, drawn, right=True) - torch.searchsorted(ordered, drawn)
    return drawn, len(uniform) / n_items + as_target * (popular / len(targets))


def total_cross_entropy(
    states: Tensor, output: Output, targets: Tensor, negatives: int | None, counts: Tensor | None = None
) -> Tensor:
    """The sum of `cross_entropies`. A row counts once, or as `counts` says."""
    counts = states.new_ones(len(states)) if counts is None else counts
    if negatives is None:
        return _FullSoftmax.apply(states, *output, targets, counts[:, None])
    return cross_entropies(states, output, targets, negatives) @ counts


class _FullSoftmax(torch.autograd.Function):
    """`sum(counts * cross_entropy(states @ weight.T + bias, targets))`, in blocks of rows.

    Takes the gradients while a block of logits is still in the cache, and so keeps no logits.
    """

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, counts: Tensor
    ) -> Tensor:
        total = states.new_zeros(())
        of_states = torch.empty_like(states)
        of_weight = states.new_zeros(weight.T.shape)
        of_bias = torch.zeros_like(bias) if bias is not None and bias.requires_grad else None
        size = max(1, _BLOCK[states.device.type] // len(weight))
        blocks = (x.split(size) for x in (states, targets[:, None], counts, of_states))
        for rows, answers, count, out in zip(*blocks, strict=True):
            probabilities = linear(rows, weight, bias)
            torch.softmax(probabilities, 1, out=probabilities)
            right = probabilities.gather(1, answers)
            total -= right.clamp(min=torch.finfo(right.dtype).tiny).log().mul_(count).sum()
            errors = probabilities.scatter_(1, answers, right - 1)
            torch.mul(linear(errors, weight.T), count, out=out)
            of_weight += linear((rows * count).T, errors.T)
            if of_bias is not None:
                of_bias += count[:, 0] @ errors
        ctx.gradients = of_states, of_weight.T, of_bias
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if gradient is None else gradient * scale for gradient in ctx.gradients), None, None
