"""What every shipped recipe must do. A new recipe is picked up without being listed here."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from helpers import CPU, fit, planted_dataset, reads_sequences, results_on_test
from torch.testing import assert_close

from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.graph import backend
from cdrec.runs.execute import new_trainer
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.runs.results import results_for

pytestmark = pytest.mark.parametrize("name", shipped_recipes())


@torch.no_grad()
def all_scores(model, dataset, users=None, device=CPU):
    users = torch.arange(len(dataset.users)) if users is None else users
    return [
        model.eval().scorer(domain, dataset.history(Split.TRAIN))(users.to(device)).cpu() for domain in model.domains
    ]


def rebuilt(name, dataset, trained, device):
    recipe = Recipe.load(name)
    trainer = new_trainer(name, dataset, 0, device)
    trainer.replay(trained.weights)
    return recipe.train(trainer, recipe.settings()).to(device)


@pytest.fixture(scope="module")
def fitted(small):
    return cache(lambda name: fit(name, small, epochs=3))


def test_every_user_gets_finite_scores_that_ignore_the_rest_of_the_block(name, small, fitted):
    model, _ = fitted(name)
    some = torch.tensor([7, 3, 7])
    for domain, scores, part in zip(
        model.domains, all_scores(model, small), all_scores(model, small, some), strict=True
    ):
        assert scores.shape == (len(small.users), len(small.items[domain]))
        assert scores.isfinite().all()
        assert_close(part, scores[some])


def test_the_seed_decides_the_ranks(name, small, run_of, fitted):
    stored = run_of(name)
    models = fitted(name)[0], fit(name, small, 1, epochs=3)[0]
    again, other = (results_on_test(model, small, CPU, (99, 999)) for model in models)
    assert again.ranks.equals(stored.test.ranks)
    assert other.ranks.equals(stored.test.ranks) == stored.config["deterministic"]


def test_test_rows_change_no_weight(name, small, fitted):
    if reads_sequences(name):
        small = planted_dataset(World(users=60, items=80, tastes=4), split="next-item", described=True)
    events = {domain: rows.copy() for domain, rows in small.events.items()}
    for domain, rows in events.items():
        test = rows["split"] == "test"
        rows.loc[test, "item"] = (rows.loc[test, "item"] + 1) % len(small.items[domain])
        events[domain] = rows.drop(rows.index[test][::2])
    edited = replace(small, events=events)
    assert edited.fingerprint != small.fingerprint
    model, trainer = fit(name, small, epochs=3) if reads_sequences(name) else fitted(name)
    other, other_trainer = fit(name, edited, epochs=3)
    assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)
    assert_close(trainer.weights, other_trainer.weights, rtol=0, atol=0)


def test_a_stored_run_rebuilds_its_model(name, run_of):
    run = run_of(name)
    assert np.array_equal(results_for(run, 7, 10, device="cpu").ranks["rank"], run.test.ranks["rank"])


def test_the_kernel_for_gpus_gives_the_same_scores(name, small, fitted, monkeypatch):
    model, trainer = fitted(name)
    monkeypatch.setattr(backend, "kernel_for", lambda device: "torch-csr")
    assert_close(all_scores(rebuilt(name, small, trainer, CPU), small), all_scores(model, small), rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_a_gpu_scores_alike_on_the_cpu(name, small):
    gpu = torch.device("cuda")
    model, trainer = fit(name, small, device=gpu, epochs=2)
    assert_close(
        all_scores(model, small, device=gpu),
        all_scores(rebuilt(name, small, trainer, CPU), small),
        rtol=1e-3,
        atol=1e-3,
    )
    assert results_on_test(model, small, gpu, (99,)).summary("target")["mrr"] > 0
