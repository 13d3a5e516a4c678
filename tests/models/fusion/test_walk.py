"""Walks against dense matrices, and the choice of their weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CPU, assert_close, fit, history, planted_dataset, protocol, train
from scipy import sparse

from cdrec.data.history import DOMAINS
from cdrec.data.queries import Queries
from cdrec.data.sequences import Sequences
from cdrec.data.synthetic import World
from cdrec.graph.spectrum import leading_modes
from cdrec.graph.walks import UserWalk
from cdrec.models.fusion.walk import Mixture, Walk
from cdrec.training.loop import validate
from cdrec.training.walk_weights import CHOICES

RNG = np.random.default_rng(0)
SOURCE, TARGET = (RNG.random((30, items)) < RNG.random((30, 1)) * 0.3 for items in (25, 20))
LINKS = RNG.random((20, 20)) < 0.1


def dense_user_walk(source, target, share):
    """The step between users, and the first step, from each user's items."""
    common = sum(weight * (owned / (owned.sum(0) + 2)) @ owned.T for weight, owned in ((share, source), (1, target)))
    np.fill_diagonal(common, 0)
    degree = share * source.sum(1) + target.sum(1)
    scale = (degree + degree[degree > 0].mean()) ** -0.5
    return scale[:, None] * common * scale, scale[:, None] * common


def shares(mass):
    return mass / mass.sum(0).clip(1e-12)


def dense_item_steps(edges, start, count):
    step = edges / np.sqrt(np.outer(edges.sum(1) + 2, edges.sum(0) + 2))
    return [(start @ np.linalg.matrix_power(step, number + 1)).T for number in range(count)]


def timed(data):
    """A user's source items come first, then the target items, each in rising order."""
    parts = {
        domain: replace(data[domain], order=data[domain].item + first, time=data[domain].item + float(first))
        for domain, first in zip(DOMAINS, (0, 25), strict=True)
    }
    return replace(data, **parts, protocol=protocol("leave-one-out"))


def test_a_walks_scores():
    data = timed(history(SOURCE, TARGET))
    model = Walk(data, sparse.csr_array(LINKS.astype(np.float32)), CPU, steps=3, recency=0.6)
    model.mixture = Mixture(0.4, 0.5, -0.3, 2, 0.7)

    step, mass = dense_user_walk(SOURCE, TARGET, 0.4)
    degree = TARGET.sum(1, keepdims=True)
    of_users = []
    for _ in range(3):
        of_users.append(TARGET.T / degree.clip(1).T @ (shares(mass * degree**0.5) + 1e-4 * shares(degree**0.5)))
        mass = step @ mass * (1 - np.eye(30))
    later = np.zeros((45, 45))
    start = np.zeros((30, 45))
    for user, row in enumerate(np.hstack([SOURCE, TARGET])):
        for place, item in enumerate(items := np.flatnonzero(row)):
            start[user, item] = 0.6 ** (len(items) - 1 - place)
            for distance, follower in enumerate(items[place + 1 : place + 6], 1):
                later[item, follower] += 1 / distance
    assert_close(torch.tensor(Sequences.of(data).followers(45).toarray()), later)
    of_links = [shares(each) for each in dense_item_steps(1.0 * LINKS + LINKS.T, TARGET, 2)]
    of_transitions = [shares(each[25:]) for each in dense_item_steps(later + later.T / 2, start, 3)]
    total = sum(
        weight * np.average(steps, 0, 0.5 ** np.arange(len(steps)))
        for weight, steps in ((1, of_users), (2, of_links), (0.7, of_transitions))
    )
    assert_close(model.scorer("target", data)(torch.arange(30)), total.T * TARGET.sum(0).clip(1) ** -0.3)


def test_the_leading_modes_are_eigenvectors():
    values, vectors = np.linalg.eigh(dense_user_walk(SOURCE, TARGET, 0.5)[0])
    modes = leading_modes(UserWalk(history(SOURCE, TARGET), {"source": 0.5, "target": 1}, CPU), 40)
    count = (values > 1e-6).sum() - 1
    assert count > 3 and modes.shape == (30, 40) and not modes[:, count:].any()
    assert_close(
        (modes[:, :count].double() * torch.from_numpy(vectors).flip(1)[:, 1 : count + 1]).sum(0).abs(), [1] * count
    )


def test_queries_count_back_from_the_latest_event():
    queries = Queries.of(timed(history([[1, 0, 1] + [0] * 22, [0] * 25], [[0, 1], [1, 0]])))
    assert queries.weights(0.5).toarray()[:, [0, 2, 25, 26]].tolist() == [[0.25, 0.5, 0, 1], [0, 0, 1, 0]]
    assert np.array_equal(queries.pause, [24, np.nan], equal_nan=True)


@pytest.mark.parametrize("split", ["random", "next-item"])
def test_no_other_value_of_the_last_chosen_weight_validates_better(split):
    model, trainer = fit("walk", planted_dataset(World(users=300, items=100, tastes=4), split=split), use_links=True)
    chosen = model.mixture
    best = validate(model, trainer.cases_for(model), CPU)
    assert chosen != Mixture()
    for value in CHOICES["other_domain"]:
        model.mixture = replace(chosen, other_domain=value)
        assert validate(model, trainer.cases_for(model), CPU) <= best + 1e-6


def test_a_refit_keeps_the_weights_and_takes_in_the_validation_rows(small_folder, run_of, tmp_path):
    refit = train("walk", small_folder, tmp_path / "run", refit=True)
    assert refit.metrics["diagnostics"] == run_of("walk").metrics["diagnostics"]
    assert not refit.test.ranks["rank"].equals(run_of("walk").test.ranks["rank"])


def test_a_pruned_walk_is_the_whole_one_where_nothing_is_cut(monkeypatch):
    monkeypatch.setattr("cdrec.graph.walks.REACH", 10_000)
    dataset = planted_dataset(World(users=60, items=40, tastes=2))
    data = dataset.history()
    whole, pruned = (
        Walk(data, dataset.target_links(), CPU, steps=3, recency=0.7, pruned=each) for each in (False, True)
    )
    whole.mixture = pruned.mixture = Mixture(step_ratio=0.5, popularity_power=-0.2)
    assert_close(*(each.scorer("target", data)(torch.arange(20)) for each in (pruned, whole)))
