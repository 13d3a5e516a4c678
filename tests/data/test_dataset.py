"""A dataset's sources, histories and fingerprint."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import cli_json, named_rows, pairs, prepared

import cdrec
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.split import Split
from cdrec.data.synthetic import World

SOURCE, TARGET = World(users=60, items=50, tastes=2).events()
ENDINGS = {"books": "012", "music": "345", "games": "6789"}
ONE = prepared(SOURCE, TARGET, "leave-one-out")
THREE = prepared({name: SOURCE[SOURCE["item"].str[-1].isin(list(digits))] for name, digits in ENDINGS.items()}, TARGET)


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
    books, music, games = THREE.source_sizes.values()
    assert (
        replace(THREE, source_sizes={"books": books + 1, "music": music - 1, "games": games}).fingerprint
        != THREE.fingerprint
    )
    assert prepared({"other": SOURCE}, TARGET, "leave-one-out").fingerprint == ONE.fingerprint


def test_a_dataset_with_some_sources_has_their_rows_and_links():
    links = pd.DataFrame({"item": SOURCE["item"][:200].to_numpy(), "related_item": TARGET["item"][:200].to_numpy()})
    whole = prepare(
        Inputs(
            {"a": SOURCE[::2], "b": SOURCE[1::2].assign(item=lambda rows: "x" + rows["item"])},
            TARGET,
            links=[links.assign(item="x" + links["item"]), links],
        )
    )
    part = whole.with_sources(["b"])

    def link_ids(dataset):
        own = dataset.links.query("domain == 'source' and related_domain == 'target'")
        return set(zip(dataset.item_ids("source")[own["item"]], own["related_item"], strict=True))

    assert pairs(named_rows(part, "source")) == {
        each for each in pairs(named_rows(whole, "source")) if each[1][0] == "x"
    }
    assert link_ids(part) == {each for each in link_ids(whole) if each[0][0] == "x"} != set()
