"""Default batch sizes, and what happens when memory runs short."""

from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from helpers import cli_error, fit, history, interactions

from cdrec.errors import CdrecError
from cdrec.runs.recipe import shipped_recipes
from cdrec.training import memory, sampling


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


@pytest.mark.parametrize(("users", "size"), [(100, 64), (18_000, 96), (240_000, 1280)])
def test_a_batch_of_sequences_grows_with_the_data(users, size):
    rows = replace(interactions(np.ones((users, 1))), time=np.zeros(users))
    sampler = sampling.SequenceSampler(replace(history([[1]], [[1]]), source=rows, target=rows), 50)
    assert sampling.default_batch_size(sampler) == size


def test_many_long_sequences_are_taken_in_parts_of_equal_weight(monkeypatch):
    owned = np.arange(40) < np.where(np.arange(200) < 20, 40, 1)[:, None]  # 20 users with 80 events, and 180 with 2
    rows = replace(interactions(owned), time=np.zeros(owned.sum()))
    sampler = sampling.SequenceSampler(replace(history([[1]], [[1]]), source=rows, target=rows), 100)
    monkeypatch.setattr(sampling, "_VERY_MANY_SEQUENCES", 100)
    batches = list(sampler(np.random.default_rng(0), 20, torch.device("cpu")))
    assert sorted(tuple(each.items.shape) for each in batches) == [(4, 80)] * 5 + [(20, 2)] * 9
    assert sorted(torch.cat([each.user for each in batches]).tolist()) == list(range(200))
    assert [each.usual_targets for each in batches] == pytest.approx([20 * 8.8] * 14)


@pytest.mark.skipif(not psutil.LINUX, reason="containers' limits are Linux's")
def test_what_the_process_holds_is_not_free(monkeypatch, tmp_path):
    (limit := tmp_path / "memory.max").write_text(str(psutil.Process().memory_info().rss + 10**8))
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", limit)
    before = memory.free_bytes(torch.device("cpu"))
    data = np.ones(10**7)
    assert before - memory.free_bytes(torch.device("cpu")) == pytest.approx(data.nbytes, rel=0.2)
    del data
    assert memory.free_bytes(torch.device("cpu")) == pytest.approx(before, abs=2e7)
