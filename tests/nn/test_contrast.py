"""InfoNCE against its plain formula."""

import math

import pytest
import torch
from helpers import (
    assert_close,
)
from plain_models import assert_same_function
from torch.nn import functional as F

from cdrec.nn import contrast
from cdrec.nn.contrast import info_nce


def test_contrast_of_orthonormal_vectors():
    assert_close(info_nce(torch.eye(5), torch.eye(5), torch.arange(5), 0.5), math.log(1 + 4 * math.exp(-2)))


@pytest.mark.parametrize("repeats", [True, False])
def test_a_large_batch_is_contrasted_in_groups(repeats, monkeypatch):
    monkeypatch.setattr(contrast, "_MOST_NEGATIVES", 8)
    first, second = (torch.randn(6, 5, requires_grad=True) for _ in range(2))
    nodes = torch.randint(6, [14])
    plain = 0
    for group in nodes.split(7):
        distinct, counts = group.unique(return_counts=True)
        losses = -(F.cosine_similarity(first[distinct, None], second[distinct], dim=2) / 0.2).log_softmax(1).diag()
        plain = plain + ((losses * counts).sum() / 7 if repeats else losses.mean()) / 2
    assert_same_function(contrast.in_batch_nce(first[nodes], second[nodes], nodes, 0.2, repeats), plain, first, second)
