"""Shortcuts for speed and size, against the plain computation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CPU, assert_close, cli_error, dense_sym, fit, history, interactions, randomised, ranking_of
from torch.nn import functional as F

from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.ranking import leading_ranks
from cdrec.graph import adjacency
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.classic.ncf import NCF
from cdrec.nn import contrast
from cdrec.nn.dropout import dropout
from cdrec.runs.recipe import shipped_recipes
from cdrec.training import memory, sampling

MATRIX = np.random.default_rng(0).random((60, 90)) < 0.03


def assert_same(ours, plain, *inputs):
    assert_close(ours, plain)
    weights = torch.randn(ours.shape)
    for pair in zip(*(torch.autograd.grad((y * weights).sum(), inputs) for y in (ours, plain)), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("picking_cost", [0, 1000])
def test_some_rows_of_a_layer(picking_cost, monkeypatch):
    monkeypatch.setattr(adjacency, "_PICKING_COST", picking_cost)
    graph = InteractionGraph(interactions(MATRIX), CPU)
    x = torch.randn(150, 4, requires_grad=True)
    rows = torch.randint(150, [99])
    assert_same(graph.smooth(x, rows=rows), (dense_sym(MATRIX).float() @ x)[rows], x)
    assert_same(graph.users_of_items.sum_at(x[:60], rows % 90), (torch.tensor(MATRIX.T).float() @ x[:60])[rows % 90], x)


@pytest.mark.parametrize("repeats", [True, False])
def test_a_large_batch_is_contrasted_in_groups(repeats, monkeypatch):
    monkeypatch.setattr(contrast, "_MOST_RIVALS", 8)
    (first, second) = (torch.randn(6, 5, requires_grad=True) for _ in range(2))
    nodes = torch.randint(6, [14])
    plain = 0
    for group in nodes.split(7):
        distinct, counts = group.unique(return_counts=True)
        losses = -(F.cosine_similarity(first[distinct, None], second[distinct], dim=2) / 0.2).log_softmax(1).diag()
        plain = plain + ((losses * counts).sum() / 7 if repeats else losses.mean()) / 2
    assert_same(contrast.in_batch_nce(first[nodes], second[nodes], nodes, 0.2, repeats), plain, first, second)


def test_dropout_masks_are_independent_between_steps():
    first, second = (dropout(torch.ones(100_000), 0.3, True) == 0 for _ in range(2))
    assert (first & second).float().mean().item() == pytest.approx(0.09, abs=0.005)


@pytest.mark.parametrize("kind", ["dot", "mlp"])
def test_quick_validation_finds_every_leading_rank(kind):
    rng = np.random.default_rng(0)
    owned = rng.random((150, 5000)) < 0.01
    data = history(owned[:, :1], owned)
    model = randomised(
        BPRMF(data, ("target",), dim=4, l2=0) if kind == "dot" else NCF(data, ("target",), dim=4, hidden=(8,), l2=0)
    )
    with torch.no_grad():
        order = model.eval().scorer("target", data)(torch.arange(150)).argsort(1, descending=True).numpy()
    held_out = np.zeros_like(owned)
    np.put_along_axis(held_out, np.take_along_axis(order, rng.integers([15, 15, 5000], size=(150, 3)), 1), True, 1)
    cases = Cases("target", interactions(held_out & ~owned), data)
    full = ranking_of(model, cases, CPU).full
    quick = leading_ranks(model, cases, CPU, 10)
    assert np.array_equal(full.clip(max=11), quick.clip(max=11))
    assert (full <= 10).sum() > 100 and (full != quick).sum() > 100


def test_the_batch_grows_with_the_data_unless_it_is_set(small, monkeypatch):
    monkeypatch.setattr(sampling, "_LEAST_BATCH", 2)
    monkeypatch.setattr(sampling, "_MOST_STEPS", 5)
    auto, given = (fit("lightgcn", small, epochs=1, batch_size=size)[1] for size in (None, 50))
    assert auto.stages["train"].epochs[0].steps == 5
    assert given.stages["train"].epochs[0].steps == -(-len(given.history.target) // 50)


def test_a_model_that_cannot_fit_says_so_first(small, monkeypatch):
    roomy, _ = fit("ngcf", small, epochs=1)
    weights = sum(each.nbytes for each in roomy.parameters())
    for times in (3, 6):  # too little for the optimiser, and then for a step
        monkeypatch.setattr(memory, "free_bytes", lambda device, times=times: times * weights)
        with pytest.raises(CdrecError, match=r"needs at least .* Lower --dim"):
            fit("ngcf", small, epochs=1)
    monkeypatch.setattr(memory, "free_bytes", lambda device: 100 * weights)
    assert fit("ngcf", small, epochs=1)[0].table.equal(roomy.table)


@pytest.mark.parametrize(
    ("failure", "message"),
    [("raise torch.OutOfMemoryError('CUDA out of memory')", "--device cpu"), ("torch.empty(2**60)", "--batch-size")],
)
def test_running_out_of_memory_gives_advice(failure, message, small_folder, tmp_path):
    recipe = shipped_recipes()["popularity"].read_text().replace("return Popularity(trainer.history)", failure)
    (tmp_path / "greedy.py").write_text(recipe + "import torch\n")
    assert message in cli_error("train", tmp_path / "greedy.py", "--data", small_folder, "--out", tmp_path / "run")


@pytest.mark.parametrize(("users", "size"), [(100, 64), (18_000, 96), (200_000, 512)])
def test_a_batch_of_sequences_grows_within_limits(users, size):
    rows = replace(interactions(np.ones((users, 1))), time=np.zeros(users))
    sampler = sampling.SequenceSampler(replace(history([[1]], [[1]]), source=rows, target=rows), 50)
    assert sampling.default_batch_size(sampler) == size
