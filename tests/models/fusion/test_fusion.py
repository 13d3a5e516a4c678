"""Fusion: its inner hold-outs, that it learns nothing from noise, and that it ignores a useless source."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, fit, planted_dataset, prepared, results_on_test, train

from cdrec.data.history import DOMAINS
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.protocols import SPLITS
from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.runs.results import results_for
from cdrec.training.holdouts import inner_holdouts
from cdrec.training.reranking import _draw_negatives


@cache
def planted(split):
    return planted_dataset(World(users=150, items=80, tastes=4), absent=10, split=split, described=True, min_window=1)


def keys(rows):
    return set(zip(rows.user, rows.item, strict=True))


@pytest.mark.parametrize("split", SPLITS)
def test_inner_holdouts_imitate_the_split_and_hide_their_cases(split):
    whole = planted(split).history(Split.TRAIN)
    found = inner_holdouts(whole, 10**6, np.random.default_rng(0))
    asked = set()
    assert found
    for left, all_cases, _ in found:
        assert {cases.domain for cases in all_cases} == set(
            DOMAINS if whole.protocol.predicts_next_event else ["target"]
        )
        for cases in all_cases:
            held_out = cases.held_out
            own = {(cases.domain, *key) for key in keys(cases.held_out)}
            assert cases.history is left and not own & asked
            asked |= own
            assert keys(held_out) <= keys(whole[cases.domain]) - keys(left[cases.domain])
            if split == "cold-user":
                assert not left.target.user_degree[held_out.user].any() and left.source.user_degree[held_out.user].all()
            elif split not in ("random", "cold-item"):
                for rows in (each[domain] for each in (left, found[-1].history) for domain in DOMAINS):
                    is_later = (rows.user == held_out.user[:, None]) & (rows.order >= held_out.order[:, None])
                    assert not is_later.any()
            if split == "temporal":
                assert max(left[domain].time.max() for domain in DOMAINS) < held_out.time.min()


def test_inner_holdouts_stop_at_the_wanted_number_of_cases():
    found = inner_holdouts(planted_dataset(World()).history(Split.TRAIN), 1500, np.random.default_rng(0))
    assert sum(len(cases.held_out) for each in found for cases in each.cases) == pytest.approx(1500, rel=0.05)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("name", ["walk", "fusion"])
def test_every_split_refits_and_rebuilds(name, split, tmp_path):
    planted(split).save(tmp_path / "data")
    options = {"cases": 200} if name == "fusion" else {}
    run = train(name, tmp_path / "data", tmp_path / "run", refit=True, epochs=1, use_links=True, **options)
    assert run.config["labels"] == ["item links"]
    assert results_for(run, 7, 10, device="cpu").ranks["rank"].equals(run.test.ranks["rank"])


@pytest.mark.parametrize("name", ["walk", "fusion"])
def test_without_the_source_its_rows_change_nothing(name):
    dataset = planted("next-item")
    halved = replace(dataset, events=dataset.events | {"source": dataset.events["source"][::2]})
    first, second = (
        results_on_test(fit(name, each, epochs=1, use_source=False)[0], each, CPU) for each in (dataset, halved)
    )
    assert first.domains == ["target"] and first.ranks.equals(second.ranks)


def test_sampled_negatives_stand_for_all_candidates_without_bias():
    values = torch.rand(500)
    places, stands_for = _draw_negatives(2000, 500)
    assert (values[places] * stands_for).sum(1).mean().item() == pytest.approx(values.sum().item(), rel=0.01)


def test_items_that_are_not_retrieved_follow_in_the_order_of_retrieval(small):
    model, trainer = fit("fusion", small, epochs=2, cases=500, candidates=20)
    users = torch.arange(50)
    with torch.no_grad():
        candidates, _, chances, *_ = model.retriever.for_users("target", trainer.history)(users)
        order = model.scorer("target", trainer.history)(users).argsort(dim=1, descending=True, stable=True)
    assert order[:, :20].sort().values.equal(candidates.sort().values) and not order[:, :20].equal(candidates)
    assert (chances.gather(1, order[:, 20:]).diff() <= 0).all()


def test_noise_is_ranked_at_chance():
    """Held-out items stand out as the ones without training rows, and links reach them."""
    rng = np.random.default_rng(0)
    source, target = (
        pd.DataFrame({"user": rng.integers(600, size=3000), "item": rng.integers(1500, size=3000) + first})
        for first in (0, 2000)
    )
    links = pd.DataFrame(rng.integers(2000, 3500, size=(8000, 2)), columns=["item", "related_item"])
    dataset = prepare(Inputs(source, target, links=[links]))
    model, _ = fit("fusion", dataset, use_links=True, candidates=2000)
    ranks = results_on_test(model, dataset, CPU).ranks["rank"]
    assert (ranks <= len(dataset.items["target"]) / 10).mean() < 0.14


def test_a_source_of_shuffled_users_does_no_harm():
    source, target = World(users=2000, items=240, cross_listed=0).events()
    user, ids = pd.factorize(source["user"])
    dataset = prepared(source, target)
    shuffled = prepared(source.assign(user=np.random.default_rng(0).permutation(ids)[user]), target)
    real, useless, none = (
        results_on_test(fit("fusion", data, cases=5000, use_source=use)[0], data, CPU).summary("target")["ndcg@10"]
        for data, use in ((dataset, True), (shuffled, True), (dataset, False))
    )
    assert real > 1.1 * none and useless > 0.95 * none


@pytest.mark.parametrize("split", ["random", "temporal", "cold-user"])
def test_pruned_walks_rank_about_as_well(split):
    dataset = planted_dataset(World(users=1200, items=240), split=split)
    whole, pruned = (
        results_on_test(
            fit("fusion", dataset, epochs=4, cases=3000, sequence_model=False, prune=prune)[0], dataset, CPU
        )
        for prune in (False, True)
    )
    assert pruned.summary("target")["ndcg@10"] > 0.93 * whole.summary("target")["ndcg@10"]


def test_pruned_scores_are_those_of_each_user_alone_on_any_number_of_threads(small):
    model, trainer = fit("fusion", small, epochs=1, cases=300, prune=True, candidates=20)
    users = torch.arange(trainer.history.n_users)
    threads = torch.get_num_threads()
    with torch.no_grad():
        scorer = model.scorer("target", trainer.history)
        alone = torch.cat([scorer(user) for user in users[::10].split(1)])
        torch.set_num_threads(2)
        together = scorer(users)
        assert torch.get_num_threads() == 2
        torch.set_num_threads(threads)
    assert ((together >= 2).sum(1) == 20).all()
    assert torch.isclose(together[::10], alone, atol=1e-3).float().mean() > 0.99
