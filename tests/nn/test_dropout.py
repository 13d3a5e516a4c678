"""Dropout from a pool of masks behaves as freshly drawn dropout does."""

import pytest
import torch

from cdrec.nn.dropout import dropout


def test_dropout_keeps_the_mean_and_drops_its_share():
    dropped = dropout(torch.ones(999, 501), 0.3, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.005)


def test_dropout_masks_are_independent_between_steps():
    first, second = (dropout(torch.ones(100_000), 0.3, True) == 0 for _ in range(2))
    assert (first & second).float().mean().item() == pytest.approx(0.09, abs=0.005)
