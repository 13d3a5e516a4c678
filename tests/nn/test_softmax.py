"""The blockwise and the sampled cross-entropy against torch's."""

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


@pytest.mark.parametrize("negatives", [1, 5])
def test_a_sampled_softmax_estimates_the_whole_sum_without_bias(negatives):
    states, weight, bias = torch.randn(4, 2) / 2, torch.randn(6, 2), torch.randn(6) / 2
    targets = torch.tensor([0, 0, 0, 3])
    draws = [softmax.cross_entropies(states, (weight, bias), targets, negatives).exp() for _ in range(2000)]
    whole = F.cross_entropy(F.linear(states, weight, bias), targets, reduction="none").exp()
    assert torch.stack(draws).mean(0).tolist() == pytest.approx(whole.tolist(), rel=0.05)
