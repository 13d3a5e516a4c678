"""Models on shop logs: without a source, with many, with shared products, kinds of events and repeats."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, cli, cli_error, fit, prepared, results_on_test
from logs import funnel, groceries, shop, with_shuffled_users

import cdrec
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.queries import Queries
from cdrec.data.readers.events import ReadSettings
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError
from cdrec.graph.walks import UserWalk
from cdrec.runs.execute import require_suitable
from cdrec.runs.recipe import Recipe, shipped_recipes

QUICK = {"fusion": {"sequence_model": False}}


@cache
def dataset_of(kind):
    if kind == "alone":
        return prepared(None, groceries(30, 40), "temporal", repeats="keep")
    if kind == "everything":
        own = groceries(30, 40)
        sources = {"shop": groceries(50, 50, seed=1), "other": groceries(20, 30, seed=2)}
        return prepared(sources, own, "next-item", repeats="keep", item_ids="shared")
    if kind == "shops":
        return prepared(shop(400, "a", 1), shop(50, "b", 2, each=4), "leave-one-out")
    return prepare(Inputs(None, funnel(), reading=ReadSettings(goal=["purchase"])))


def ndcg(name, dataset, **options):
    model, _ = fit(name, dataset, **QUICK.get(name, {}), **options)
    return results_on_test(model, dataset, CPU).summary("target")["ndcg@10"]


@pytest.mark.parametrize("kind", ["alone", "everything"])
@pytest.mark.parametrize("name", sorted(shipped_recipes().keys()))
def test_every_model_runs_or_says_what_it_lacks(name, kind):
    dataset = dataset_of(kind)
    settings = Recipe.load(name).settings()
    lacks = "needs a source" if kind == "alone" and settings.needs_source else None
    lacks = "content" if name in ("content", "unisrec") else lacks
    with pytest.raises(CdrecError, match=lacks) if lacks else nullcontext():
        require_suitable(name, settings, dataset)
        ranks = results_on_test(fit(name, dataset, epochs=1)[0], dataset, CPU).ranks
        assert ranks["is_repeat"].any() and ranks["rank"].between(1, dataset.history().n_items).all()


@pytest.mark.parametrize(
    ("name", "switch", "options"),
    [
        *((name, "use_source", {}) for name in ("fusion", "walk", "itemknn", "ials")),
        ("cmf", "source_weight", {"epochs": 25, "lr": 0.02}),
        ("lightgcn", "pretrain", {"epochs": 15, "pretrain_epochs": 1}),
    ],
)
def test_a_large_shop_with_the_same_products_helps_a_small_one(name, switch, options):
    on = 0.1 if name == "cmf" else True
    alone, joined = (ndcg(name, dataset_of("shops"), **{switch: each}, **options) for each in (type(on)(), on))
    assert joined > 1.25 * alone


@pytest.mark.parametrize("name", ["fusion", "walk"])
def test_a_viewed_item_is_recommended(name):
    assert ndcg(name, dataset_of("funnel")) > 0.4 > 4 * ndcg(name, dataset_of("funnel"), use_source=False)


def test_walk_weighs_each_source_by_itself():
    source, target = World(users=500, items=120, tastes=6, cross_listed=0).events()
    noise = with_shuffled_users(source).assign(item=lambda rows: "n" + rows["item"])
    _, trainer = fit("walk", prepared({"noise": noise, "real": source}, target))
    assert trainer.diagnostics["source_1"] < trainer.diagnostics["source_2"]


def test_frequency_and_the_metrics_of_repeats_against_pandas(tmp_path):
    data = cdrec.prepare(target=groceries(), repeats="keep", out=tmp_path / "data")
    run = cdrec.train("frequency", data, out=tmp_path / "frequency")
    events = data.events()
    counts = events[events["split"] != "test"].groupby(["user", "item"]).size().rename("count").reset_index()
    lists = run.recommend(k=100, as_evaluated=True).merge(counts, how="left").fillna({"count": 0})
    assert np.floor(lists["score"]).tolist() == lists["count"].tolist()
    cases = events[events["split"] == "test"][["user", "item"]].drop_duplicates().merge(lists)
    for key, own in (("test_repeats", cases["count"] > 0), ("test_first_time", cases["count"] == 0)):
        assert run.metrics[key]["recall@10"] == pytest.approx(
            (cases["rank"] <= 10)[own].groupby(cases["user"]).mean().mean()
        )
    assert run.recommend(history=["7", "3", "3"], k=2)["item"].tolist() == ["3", "7"]
    fusion = cdrec.train("fusion", data, out=tmp_path / "fusion", sequence_model=False)
    assert fusion.metrics["test"]["ndcg@10"] > 0.9 * run.metrics["test"]["ndcg@10"]
    assert {"repeats", "first_time"} < set(cdrec.compare([fusion], run)["group"])


def test_a_strangers_views_count_as_views(tmp_path):
    dataset_of("funnel").save(tmp_path / "data")
    run = cdrec.train("walk", tmp_path / "data", out=tmp_path / "run")
    history = pd.DataFrame({"item": [5, 9, 11], "event": ["view", "purchase", "dislike"]})
    items = run.recommend(history=history, k=200)["item"].tolist()
    assert items[0] == "5" and "9" not in items and "11" in items


def test_a_run_on_some_sources_equals_one_on_a_dataset_of_those(tmp_path):
    source, target = World(users=60, items=50, tastes=2, cross_listed=0).events()
    sources = {"Books, old": source[::2], "music": source[1::2].assign(item=lambda rows: "m" + rows["item"])}
    data = cdrec.prepare(sources, target, out=tmp_path / "both")
    one = cdrec.prepare(sources["Books, old"], target, out=tmp_path / "one")
    cli("train", "itemknn", "--data", data.path, "--out", tmp_path / "some", "--sources", "books, OLD")
    some = cdrec.load(tmp_path / "some")
    expected = cdrec.train("itemknn", one, out=tmp_path / "expected", use_source=True)
    assert some.ranks.equals(expected.ranks.query("domain == 'target'").reset_index(drop=True))
    assert some.recommend().equals(expected.recommend())
    assert "Did you mean 'music'" in cli_error(
        "train", "walk", "--data", data.path, "--out", tmp_path / "x", "--sources", "musik"
    )
    alone = cdrec.train("sasrec", data, out=tmp_path / "alone", use_source=False, epochs=1)
    assert alone.config["source_use"]["read"] == [] and len(alone.recommend(k=1)) == 60


def test_a_walk_between_few_users_equals_the_whole_one_where_the_others_have_no_edges():
    history = dataset_of("shops").history()
    users = np.flatnonzero(history.target.user_degree)
    queries = Queries.of(history)[users[:5]]
    walks = (UserWalk(history.without_source(), {"source": 0, "target": 1}, CPU, each) for each in (None, users))
    whole, few = (list(walk.steps(queries, 3))[-1].dense() for walk in walks)
    assert few.any()
    torch.testing.assert_close(whole[users], few)
