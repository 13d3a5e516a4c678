"""The blockwise and the sampled cross-entropy against torch's and a hand-worked case."""

import pytest
import torch
from helpers import assert_close
from torch.nn import functional as F

from cdrec.nn import softmax


@pytest.mark.parametrize("with_bias", [False, True])
def test_the_softmax_in_blocks_matches_torchs(monkeypatch, with_bias):
    monkeypatch.setattr(softmax, "_BLOCK", {"cpu": 300 * 500})
    inputs = [torch.randn(size, requires_grad=True) for size in ((700, 16), (500, 16), 500)][: 2 + with_bias]
    targets = torch.randint(500, (700,))
    ours = softmax.total_cross_entropy(inputs[0], (inputs[1], inputs[2] if with_bias else None), targets, None)
    theirs = F.cross_entropy(F.linear(*(each.double() for each in inputs)), targets, reduction="sum")
    assert_close(ours, theirs)
    for pair in zip(*(torch.autograd.grad(0.3 * loss, inputs) for loss in (ours, theirs)), strict=True):
        assert_close(*pair)


def test_a_sampled_softmax_never_counts_the_target_as_a_negative():
    losses = softmax.cross_entropies(torch.zeros(5, 2), (torch.ones(5, 2), torch.zeros(5)), torch.arange(5), 3)
    assert_close(losses.exp().sort().values, [1 + 2 * 5 / 3] * 3 + [6, 6])
