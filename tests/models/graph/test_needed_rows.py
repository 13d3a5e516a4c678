"""The encoders' fast paths, which compute only the needed rows, against `Encoder.plain`."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import CPU, interactions, randomised
from plain_models import assert_same_function

from cdrec.graph import adjacency
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.gat import GAT
from cdrec.models.graph.lightgcn import LightGCN
from cdrec.models.graph.ngcf import NGCF, ReleasedNGCF

OWNED = np.random.default_rng(1).random((40, 30)) < 0.1
FEW_ROWS = torch.tensor([3, 45, 3, 60])
ENCODERS = {"LightGCN": LightGCN} | {kind.__name__: partial(kind, dim=4) for kind in (NGCF, ReleasedNGCF, GAT)}


@pytest.mark.parametrize("picking_cost", [0, 1000], ids=["picked edges", "all edges"])
@pytest.mark.parametrize("graphs_in_view", [1, 2])
@pytest.mark.parametrize("layers", range(5))
@pytest.mark.parametrize("method", ["forward", "on_each"])
@pytest.mark.parametrize("name", ENCODERS)
def test_a_fast_path_gives_rows_of_the_plain_formula(name, method, layers, graphs_in_view, picking_cost, monkeypatch):
    monkeypatch.setattr(adjacency, "_PICKING_COST", picking_cost)
    rng = np.random.default_rng(0)
    graph = InteractionGraph(interactions(OWNED), CPU)
    subgraphs = [graph.drop_edges(0.3, rng) for _ in range(graphs_in_view)]
    requests = [([graph], torch.arange(70)), ([graph], FEW_ROWS), (subgraphs, FEW_ROWS)]
    encoder = randomised(ENCODERS[name](layers)).double()
    table = torch.randn(70, 4, dtype=torch.float64, requires_grad=True)
    if method == "on_each":
        encoded = encoder.on_each(requests, table)
    else:
        encoded = [encoder(view, table, rows) for view, rows in requests]
    ours = torch.cat([torch.cat(each, 1) for each in encoded])
    plain = torch.cat([torch.cat([encoder.plain(view, table), table], 1)[rows] for view, rows in requests])
    assert_same_function(ours, plain, table, *encoder.parameters())
