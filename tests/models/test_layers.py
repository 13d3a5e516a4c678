"""Lookups against plain indexing, in values and gradients."""

import torch
from plain_models import assert_same_function

from cdrec.models.layers import take_together


def test_one_lookup_gives_what_several_would():
    vectors = torch.randn(6, 3, requires_grad=True)
    rows = [torch.randint(6, (4, 2)), torch.randint(6, (4, 5))]
    assert_same_function(torch.cat(take_together(vectors, rows), 1), vectors[torch.cat(rows, 1)], vectors)
