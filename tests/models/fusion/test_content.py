"""Content in fusion and in its baseline: what it gains, and what it must not give away."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, assert_close, cli, cli_error, fit, results_on_test
from sklearn.metrics.pairwise import cosine_similarity

import cdrec
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.queries import Queries
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.graph.mass import Candidates
from cdrec.models.fusion import similar_items
from cdrec.models.fusion.signals.base import SignalContext
from cdrec.models.fusion.signals.content import Content
from cdrec.training.holdouts import inner_holdouts

WORLD = World(users=900, items=600, tastes=10, cross_listed=0)
SOURCE, TARGET = WORLD.events()
TITLES = WORLD.descriptions()
QUICK = {"epochs": 4, "cases": 3000, "sequence_model": False}


def shuffled(table):
    return table.assign(item=np.random.default_rng(0).permutation(table["item"]))


def dataset_of(meta, split, target=TARGET, source=None):
    return prepare(Inputs(source, target, meta=[meta]), PrepareSettings(split=split, new_items="none"))


def ndcg(name, dataset, group="all", **options):
    model, _ = fit(name, dataset, **(QUICK if name == "fusion" else {}) | options)
    return results_on_test(model, dataset, CPU).summary("target", group)["ndcg@10"]


def chance(dataset):
    """The NDCG@10 of random orders of the test items."""
    test = dataset.interactions("target", Split.TEST)
    discounts = np.cumsum(1 / np.log2(np.arange(10) + 2))
    counts = test.user_degree[test.user_degree > 0]
    return np.mean(counts * discounts[-1] / np.count_nonzero(test.item_degree) / discounts[counts - 1])


@pytest.mark.parametrize("name", ["content", "fusion"])
def test_new_items_are_found_by_real_content_and_not_by_shuffled(name):
    real, useless = (dataset_of(each, "cold-item") for each in (TITLES, shuffled(TITLES)))
    assert ndcg(name, real) > 3 * chance(real)
    assert ndcg(name, useless) < 1.3 * chance(real)


@pytest.mark.parametrize("name", ["content", "fusion"])
def test_having_metadata_gives_nothing_away(name):
    """Only the best sellers have any, as when it is collected afterwards."""
    sold = TARGET["item"].value_counts()
    target = TARGET[TARGET["item"].isin(sold.index[:200]) | ~TARGET["item"].duplicated()]
    dataset = dataset_of(shuffled(TITLES[TITLES["item"].isin(sold.index[:200])]), "cold-item", target)
    assert ndcg(name, dataset) < 1.5 * chance(dataset)


@cache
def launches():
    """A log whose latest events are mostly on a few items that did not exist before."""
    late = TARGET["time"] > TARGET["time"].quantile(0.7)
    period = (TARGET["time"].rank(pct=True) * 10).astype(int).clip(upper=9).astype(str)
    is_launch = late & (TARGET["item"].str[-7:].astype(int) < 20)
    target = TARGET.assign(item=TARGET["item"].mask(is_launch, TARGET["item"] + "v" + period))
    return target, pd.concat([TITLES, *(TITLES.assign(item=TITLES["item"] + f"v{each}") for each in (7, 8, 9))])


def test_lacking_training_rows_gives_nothing_away():
    target, titles = launches()
    real, useless = (dataset_of(each, "temporal", target) for each in (titles, shuffled(titles)))
    assert ndcg("fusion", useless, "new_items") < 0.01
    assert ndcg("fusion", useless) < 1.1 * ndcg("fusion", real, use_content=False)


def test_items_are_made_new_whatever_their_cases():
    history = dataset_of(TITLES, "random").history(Split.TRAIN)
    for left, _, made_new in inner_holdouts(history, 10**6, np.random.default_rng(0), with_new_items=True):
        assert 0 < made_new.mean() < 0.06 and not left.target.item_degree[made_new].any()


def test_source_items_lead_to_like_target_items_without_shared_users(tmp_path):
    data = cdrec.prepare(
        SOURCE.assign(user="x" + SOURCE["user"]), TARGET, meta=TITLES, split="random", out=tmp_path / "data"
    )
    run = cdrec.train("fusion", data, out=tmp_path / "run", **QUICK)
    books = TITLES[: WORLD.items]
    for style in ("style3 ", "style7 "):
        basket = books[books["title"].str.startswith(style) & books["item"].isin(SOURCE["item"])]["item"][:4].tolist()
        assert run.recommend(history=basket)["title"].str.startswith(style).mean() >= 0.7


def test_an_item_without_events_is_recommended(tmp_path):
    launch = pd.DataFrame({"item": [f"new{n}" for n in range(10)], "title": [f"style{n} size1" for n in range(10)]})
    data = cdrec.prepare(
        target=TARGET, meta=pd.concat([TITLES[WORLD.items :], launch]), split="random", out=tmp_path / "data"
    )
    lists = cdrec.train("fusion", data, out=tmp_path / "run", **QUICK).recommend(TARGET["user"].unique()[:300], k=50)
    new = lists[lists["item"].str.startswith("new")]
    assert len(new) > 50
    assert (new["user"].str[-1] == new["item"].str[-1]).mean() > 0.6


def test_cold_item_ranks_among_new_items_alone(tmp_path):
    data = cdrec.prepare(target=TARGET, meta=TITLES, split="cold-item", new_items="none", out=tmp_path / "data")
    events = data.events()
    assert (events.groupby("item")["split"].nunique() == 1).all()
    run = cdrec.train("content", data, out=tmp_path / "run")
    lists = run.recommend(run.ranks["user"], k=1000, as_evaluated=True)
    assert set(lists["item"]) == set(events["item"][events["split"] == "test"])
    both = run.ranks.merge(lists, on=["user", "item"])
    assert both["rank_x"].tolist() == both["rank_y"].tolist() == run.ranks["rank"].tolist()
    assert run.metrics["test_new_items"]["ndcg@10"] == run.metrics["test"]["ndcg@10"]
    assert (run.ranks["rank_999"] >= run.ranks["rank"] - 5).all()


def test_the_baseline_and_the_signal_are_cosines(small):
    model, trainer = fit("content", small)
    history = trainer.history
    whole = np.hstack([model.terms.toarray(), model.vectors])
    owned = history.pooled(("source", "target")).toarray()
    n_source = history.source.n_items
    assert_close(model.scorer("target", history)(torch.arange(20)), owned[:20] @ cosine_similarity(whole)[:, n_source:])
    content = fit("fusion", small, epochs=1, cases=100)[0].retriever.content
    signal = Content(SignalContext("target", history, history, {}, None, None, CPU, content=content))
    candidates = Candidates(torch.arange(9).expand(20, 9), history.target.n_items)
    features = signal(Queries.of(history)[np.arange(20)]).features(candidates)
    for terms, ours in zip(content.terms.values(), features, strict=False):
        assert_close(ours[..., 2], cosine_similarity(owned[:20] @ terms, terms[n_source : n_source + 9]))


@pytest.mark.parametrize("cell", [20_000, 20])
def test_the_nearest_items(cell, small, monkeypatch):
    monkeypatch.setattr(similar_items, "_CELL", cell)
    content = fit("fusion", small, epochs=1, cases=100)[0].retriever.content
    own = small.history().pooled_items(("source", "target"), "target")
    expected = cosine_similarity(content.joint()[0])
    np.fill_diagonal(expected, 0)
    found = content.nearest["target"].toarray()
    np.testing.assert_allclose(found[found > 0], expected[:, own][found > 0], rtol=1e-4)
    assert np.isclose(found.max(1), expected[:, own].max(1)).mean() > (0.99 if cell > 1000 else 0.7)


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize("kind", ["meta", "vectors"])
def test_content_of_the_target_alone_serves_both_domains_and_visitors(kind, prune, tmp_path):
    world = World(users=80, items=40, tastes=4, cross_listed=0)
    items = world.descriptions()[world.items :]
    content = items if kind == "meta" else pd.DataFrame(np.eye(4)[np.arange(40) % 4], items["item"])
    data = cdrec.prepare(*world.events(), split="next-item", out=tmp_path / "data", **{kind: content})
    run = cdrec.train("fusion", data, out=tmp_path / "run", epochs=1, prune=prune)
    for domain, cases in run.ranks.groupby("domain"):
        lists = run.recommend(cases["user"], k=40, domain=domain, as_evaluated=True)
        assert cases[["user", "item"]].merge(lists)["rank"].tolist() == cases["rank"].tolist()
    assert len(run.recommend(history=items["item"][:3].tolist())) == 10


def test_every_recipe_takes_no_use_content(small_folder, tmp_path):
    cli("train", "popularity", "--data", small_folder, "--out", tmp_path / "run", "--no-use-content")
    assert "reads no content" in cli_error(
        "train", "ials", "--data", small_folder, "--out", tmp_path / "b", "--use-content"
    )
