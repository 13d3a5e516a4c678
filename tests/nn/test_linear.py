"""The fast dense product against torch's."""

import pytest
import torch
from helpers import assert_close
from torch.nn import functional as F

from cdrec.nn.linear import linear


@pytest.mark.parametrize("outputs", [40, 300])
@pytest.mark.parametrize("shape", [(2000, 50), (400, 5, 50)])
def test_fast_products_match_torchs_in_values_and_gradients(shape, outputs, monkeypatch):
    monkeypatch.setattr("cdrec.nn.linear._ONEDNN_PAYS", torch.backends.mkldnn.is_available())
    x, whole, bias = (torch.randn(size).div(8).requires_grad_() for size in (shape, (outputs, 100), outputs))
    ours = linear(x, whole[:, 50:], bias).relu_()
    theirs = F.linear(x.double(), whole[:, 50:].double(), bias.double()) * (ours > 0)
    weights = torch.randn(ours.shape) / 8
    assert_close(ours, theirs)
    for pair in zip(*(torch.autograd.grad((y * weights).sum(), (x, whole, bias)) for y in (ours, theirs)), strict=True):
        assert_close(*pair)
