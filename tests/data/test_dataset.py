"""A dataset's sources, histories and fingerprint."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import cli_json, prepared

import cdrec
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS
from cdrec.data.split import Split
from cdrec.data.synthetic import World

SOURCE, TARGET = World(users=60, items=50, tastes=2).events()
ONE = prepared(SOURCE, TARGET, "leave-one-out")
THREE = replace(ONE, source_sizes={"books": 10, "music": 0, "games": len(ONE.items["source"]) - 10})
NONE = replace(
    ONE,
    source_sizes={},
    items=ONE.items | {"source": ONE.items["source"][:0]},
    events=ONE.events | {"source": ONE.events["source"][:0]},
)


def test_a_source_is_named_after_its_file_or_its_domain(tmp_path):
    SOURCE.to_csv(tmp_path / "books.csv")
    cdrec.prepare(tmp_path / "books.csv", TARGET, out=tmp_path / "of-files")
    log = pd.concat([SOURCE.assign(domain="music"), TARGET.assign(domain="films")])
    cdrec.prepare(log, source_domain="music", target_domain="films", out=tmp_path / "of-log")
    assert [cli_json("audit", tmp_path / name)["sources"] for name in ("of-files", "of-log")] == [["books"], ["music"]]


def test_a_history_has_each_source_and_all_as_one(tmp_path):
    THREE.save(tmp_path / "data")
    history = Dataset.load(tmp_path / "data").history(Split.TRAIN)
    assert {name: own.n_items for name, own in history.sources.items()} == THREE.source_sizes
    side_by_side = np.hstack([own.matrix.toarray() for own in history.sources.values()])
    assert np.array_equal(side_by_side, history.source.matrix.toarray()) and side_by_side.any()


@pytest.mark.parametrize("name", ["cmf", "fusion", "c2dsr"])
def test_two_domain_models_see_several_sources_as_one(name, tmp_path):
    ranks = []
    for number, dataset in enumerate((ONE, THREE)):
        dataset.save(tmp_path / f"data-{number}")
        ranks.append(cdrec.train(name, tmp_path / f"data-{number}", out=tmp_path / f"run-{number}", epochs=1).ranks)
    assert ranks[0].equals(ranks[1])


@pytest.mark.parametrize("name", ["popularity", "itemknn", "ials", "lightgcn", "walk", "fusion", "sasrec"])
def test_a_dataset_needs_no_source(name, tmp_path):
    NONE.save(tmp_path / "data")
    run = cdrec.train(name, tmp_path / "data", out=tmp_path / "run", epochs=1)
    assert cdrec.Data(tmp_path / "data").audit()["sources"] == []
    assert len(run.recommend(k=3)) == 3 * len(NONE.users) and run.metrics["test"]["mrr"] > 0


@pytest.mark.parametrize("split", ["random", "cold-user"])
def test_the_order_of_a_history_does_not_tell_what_is_held_out(split):
    dataset = prepared(SOURCE, TARGET, split)
    training = dataset.history(Split.TRAIN)
    for history in (training, training.without({"target": training.target.item % 3 == 0})):
        events = history.timeline()
        assert events.order.tolist() == [place for count in events.user_degree for place in range(count)]
        assert (np.diff(events.time)[np.diff(events.user) == 0] >= 0).all()


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("change", [{"title": "A title"}, {"categories": lambda items: [["Drama"]] * len(items)}])
def test_the_fingerprint_covers_titles_and_categories(domain, change):
    described = replace(ONE, items=ONE.items | {domain: ONE.items[domain].assign(**change)})
    assert described.fingerprint != ONE.fingerprint


def test_the_fingerprint_covers_the_bounds_of_sources_and_not_their_names():
    assert THREE.fingerprint != ONE.fingerprint
    assert replace(ONE, source_sizes={"other": len(ONE.items["source"])}).fingerprint == ONE.fingerprint
