"""Objectives that models share. Scores are [batch, 1 + negatives], the positive first."""

import torch
from torch import Tensor
from torch.nn import functional as F


def bpr(scores: Tensor) -> Tensor:
    """The Bayesian personalised ranking loss: the mean of `-log sigmoid(positive - negative)`."""
    return F.softplus(scores[:, 1:] - scores[:, :1]).mean()


def bce(scores: Tensor) -> Tensor:
    """The mean binary cross-entropy of all scores, as logits."""
    labels = torch.zeros_like(scores)
    labels[:, 0] = 1
    return F.binary_cross_entropy_with_logits(scores, labels)


def bce_sum(scores: Tensor) -> Tensor:
    """Binary cross-entropy as the positives' mean plus the negatives' mean."""
    return F.softplus(-scores[:, 0]).mean() + F.softplus(scores[:, 1:]).mean()


def paired_bce(scores: Tensor, labels: Tensor, counts: Tensor, positive_weight: float = 1) -> Tensor:
    """The sum of both domains' mean binary cross-entropies, for tensors laid out as `UserPairs`.

    Rows count `counts` times.
    """
    weights = (1 + (positive_weight - 1) * labels) * counts
    losses = F.binary_cross_entropy_with_logits(scores, labels, weights, reduction="none")
    return (losses.mean(2).sum(0) / counts.sum((0, 2)).clamp(min=1e-9)).sum()


def l2(vectors: Tensor) -> Tensor:
    """Half the squared norm of a batch's vectors, per example."""
    return vectors.square().sum() / (2 * len(vectors))
