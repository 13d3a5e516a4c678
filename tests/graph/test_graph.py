"""Graph aggregation against dense matrices, on every kernel."""

import numpy as np
import pytest
import torch
from helpers import CPU, assert_close, dense_adjacency, dense_sym, history, interactions

from cdrec.graph import adjacency, backend
from cdrec.graph.interactions import CHOSE, InteractionGraph, JoinedGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.graph.lightgcn import LightGCN

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
MATRIX = np.random.default_rng(0).random((30, 20)) < 0.2
MATRIX[3] = False  # an isolated user
MATRIX[:, 5] = False  # an isolated item


@pytest.fixture(params=["dgl", "torch-bag", "torch-csr", pytest.param("cuda", marks=NO_GPU)])
def device(request, monkeypatch):
    """Each kernel on the CPU, and whichever a GPU gets."""
    if request.param == "cuda":
        return torch.device("cuda")
    monkeypatch.setattr(backend, "kernel_for", lambda device: request.param)
    return CPU


def assert_is_linear_map(function, dense, device):
    x = torch.randn(dense.shape[1], 7, device=device, requires_grad=True)
    weights = torch.randn(dense.shape[0], 7)
    output = function(x)
    output.backward(weights.to(device))
    assert_close(output, dense @ x.double().cpu())
    assert_close(x.grad, dense.T @ weights.double())


def test_sum_over_one_edge_type(device):
    edges = InteractionGraph(interactions(MATRIX), device).heterograph.adjacency(CHOSE)
    assert_is_linear_map(edges.sum, torch.tensor(MATRIX.T).double(), device)


def test_sum_without_edges_is_zero(device):
    assert_is_linear_map(
        InteractionGraph(interactions(np.zeros((3, 2))), device).smooth, torch.zeros(5, 5).double(), device
    )


def test_smoothing(device):
    assert_is_linear_map(InteractionGraph(interactions(MATRIX), device).smooth, dense_sym(MATRIX), device)


@pytest.mark.parametrize("picking_cost", [0, 1000])
@pytest.mark.parametrize("layers", range(6))
def test_layer_mean_on_two_views_at_once(device, layers, picking_cost, monkeypatch):
    monkeypatch.setattr(adjacency, "_PICKING_COST", picking_cost)
    matrices = (MATRIX, np.tril(MATRIX))
    rows = (torch.tensor([3, 7, 7, 35, 41, 0]), torch.arange(50))
    requests = [
        ([InteractionGraph(interactions(x), device)], own.to(device)) for x, own in zip(matrices, rows, strict=True)
    ]
    expected = []
    for matrix, own in zip(matrices, rows, strict=True):
        powers = [torch.linalg.matrix_power(dense_sym(matrix), power)[own] for power in range(layers + 1)]
        expected += [sum(powers) / len(powers), powers[0]]
    assert_is_linear_map(
        lambda x: torch.cat(sum(LightGCN(layers).on_each(requests, x), ())), torch.cat(expected), device
    )


def test_joined_average(device):
    with_loops = dense_adjacency(np.hstack([MATRIX, MATRIX[::-1, :9]])) + torch.eye(59)
    graph = JoinedGraph(history(MATRIX, MATRIX[::-1, :9]), device)
    assert_is_linear_map(graph.average, with_loops / with_loops.sum(1, keepdim=True), device)


def test_the_cpu_runs_update_all(monkeypatch):
    graph_class = backend.load_dgl().DGLGraph
    calls = []
    original = graph_class.update_all
    monkeypatch.setattr(graph_class, "update_all", lambda graph, *steps: calls.append(steps) or original(graph, *steps))
    InteractionGraph(interactions(MATRIX), CPU).smooth(torch.ones(50, 2))
    assert [(message.name, reduce.name) for message, reduce in calls] == [("copy_u", "sum")]


def test_a_gpu_that_dgl_cannot_use_gets_the_torch_kernel():
    if torch.cuda.is_available():
        pytest.skip("the installed DGL may have CUDA kernels")
    assert backend.kernel_for(torch.device("cuda", 0)) == "torch-csr"


def test_a_view_is_a_symmetric_subgraph_with_its_own_degrees():
    view = InteractionGraph(interactions(MATRIX), CPU).drop_edges(0.3, np.random.default_rng(0))
    kept = view.interactions.matrix.toarray()
    assert kept.sum() == int(0.7 * MATRIX.sum()) and (kept <= MATRIX).all()
    matrix = view.smooth(torch.eye(50))
    assert_close(matrix, matrix.T)
    assert_close(matrix, dense_sym(kept))


def test_prompt_nodes_stay_attached_in_a_view():
    graph = PromptGraph(interactions(MATRIX), CPU, np.array([0, 0, 2]), np.array([7, 4, 7]), 2)
    structure = graph.drop_edges(0.5, np.random.default_rng(0)).heterograph.dgl
    assert {kind: structure.num_nodes(kind) for kind in structure.ntypes} == {
        "user": 30,
        "item": 20,
        "hard_prompt": 2,
        "soft_prompt": 2,
    }
    assert (structure.num_edges("hints"), structure.num_edges("steers")) == (3, 60)
