"""Aggregation at some rows against the dense product."""

import numpy as np
import pytest
import torch
from helpers import CPU, dense_sym, interactions
from plain_models import assert_same_function

from cdrec.graph import adjacency
from cdrec.graph.interactions import InteractionGraph

MATRIX = np.random.default_rng(0).random((60, 90)) < 0.03


@pytest.mark.parametrize("picking_cost", [0, 1000])
def test_some_rows_of_a_layer(picking_cost, monkeypatch):
    monkeypatch.setattr(adjacency, "_PICKING_COST", picking_cost)
    graph = InteractionGraph(interactions(MATRIX), CPU)
    x = torch.randn(150, 4, requires_grad=True)
    rows = torch.randint(150, [99])
    assert_same_function(graph.smooth(x, rows=rows), (dense_sym(MATRIX).float() @ x)[rows], x)
    assert_same_function(
        graph.users_of_items.sum_at(x[:60], rows % 90), (torch.tensor(MATRIX.T).float() @ x[:60])[rows % 90], x
    )
