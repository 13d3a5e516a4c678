"""None, one or many sources; shared products; kinds of events; repeats."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_error, cli_json, pairs, prepared
from logs import DAY, START, funnel, groceries, shop

import cdrec
from cdrec.data.split import BEFORE_TEST, Split
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError

BOOKS, FILMS = World(users=40, items=30, tastes=2, cross_listed=0).events()
MUSIC = BOOKS[::3].assign(item=lambda rows: "m" + rows["item"])
LOG = pd.concat([BOOKS.assign(domain="books"), MUSIC.assign(domain="Music"), FILMS.assign(domain="films")])


def test_files_frames_and_one_log_give_one_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"books": BOOKS, "other": MUSIC, "films": FILMS, "log": LOG}.items():
        rows.to_csv(f"{name}.csv", index=False)
    commands = {
        "files": "--source Music=other.csv --source books.csv --target films.csv",
        "named": "--target log.csv --target-domain films --source-domain Music --source-domain books",
        "implied": "--target log.csv --target-domain FILMS",
    }
    data = cdrec.prepare({"Music": MUSIC, "books": BOOKS}, FILMS, out="frames")
    for out, options in commands.items():
        cli("prepare", *options.split(), "--out", out)
        facts = cli_json("audit", out)
        assert (facts["sources"], facts["fingerprint"]) == (["Music", "books"], data.audit()["fingerprint"])
    events = data.events("source")
    assert {name: pairs(rows) for name, rows in events.groupby("source")} == {
        "Music": pairs(MUSIC),
        "books": pairs(BOOKS),
    }
    assert "Name each file" in cli_error(
        "prepare", "--source", "books.csv", "--source", "books=other.csv", "--target", "films.csv", "--out", "x"
    )


def test_an_unrelated_source_is_refused_if_named_and_else_left_out(tmp_path):
    unrelated = MUSIC.assign(user="x" + MUSIC["user"], item="y" + MUSIC["item"], domain="toys")
    with pytest.raises(CdrecError, match="'toys' and the target have no shared users"):
        prepared({"books": BOOKS, "toys": unrelated}, FILMS)
    data = cdrec.prepare(target=pd.concat([LOG, unrelated]), target_domain="films", out=tmp_path / "data")
    assert data.sources.index.tolist() == ["Music", "books"]


@pytest.mark.parametrize("option", [{"split": "cold-user"}, {"split": "windows"}, {"users": "shared"}])
def test_options_that_need_a_source_say_so(option):
    with pytest.raises(CdrecError, match="needs a source"):
        prepared(None, FILMS, **option)


def test_each_source_loses_its_own_copies():
    copies = FILMS[FILMS["item"] == FILMS["item"].mode()[0]]
    dataset = prepared({"music": MUSIC, "books": pd.concat([BOOKS, copies])}, FILMS)
    assert dataset.provenance["cross_listing"]["rows"] == len(copies)
    assert [len(each) for each in dataset.history().sources.values()] == [len(pairs(MUSIC)), len(pairs(BOOKS))]


@pytest.mark.parametrize("name", ["SKU-{:04}".format, str, lambda item: str(4_000_000_000_000 + 7919 * item**2)])
def test_shops_with_one_catalogue_are_joined_by_it(name):
    dataset = prepared(shop(200, "a", 1, item_name=name), shop(40, "b", 2, item_name=name))
    source, target = dataset.item_ids("source"), dataset.item_ids("target")
    expected = [len(source) + target.get_loc(each) if each in target else place for place, each in enumerate(source)]
    assert dataset.products.tolist() == expected


@pytest.mark.parametrize("name", [str, "item{}".format])
def test_two_catalogues_that_each_count_their_items_stay_apart(name):
    def counted(rows):
        return rows.assign(item=list(map(name, pd.factorize(rows["item"])[0])))

    source, target = map(counted, World(users=300, items=200, cross_listed=0).events())
    assert prepared(source, target).products is None


def test_colliding_numbers_without_shared_users_are_a_question():
    source, target = (rows.assign(item=pd.factorize(rows["item"])[0]) for rows in (shop(200, "a", 1), shop(40, "b", 2)))
    with pytest.raises(CdrecError, match="give --item-ids shared"):
        prepared(source, target)
    assert prepared(source, target, item_ids="shared").products is not None


def test_other_kinds_become_sources_that_stop_at_the_cut(tmp_path):
    log = funnel(60)
    data = cdrec.prepare(target=log, goal="purchase", out=tmp_path / "data")
    assert data.sources.index.tolist() == ["view"]
    assert pairs(data.events("source")) == pairs(log[log["event"] == "view"].astype("str"))
    dataset = data._dataset
    for known, cases in (((Split.TRAIN,), Split.VALID), (BEFORE_TEST, Split.TEST)):
        assert dataset.history(*known).source.time.max() < dataset.interactions("target", cases).time.min()


def test_without_times_a_view_of_what_was_bought_goes_as_a_copy(tmp_path):
    log = funnel(60).drop(columns="time").astype("str")
    data = cdrec.prepare(target=log, goal="purchase", out=tmp_path / "data")
    assert pairs(data.events("source")) == pairs(log[log["event"] == "view"]) - pairs(data.events())


def test_repeats_are_counted_whether_or_not_they_are_kept(tmp_path):
    log = groceries(40).sort_values("time")
    is_repeat = log.duplicated(["user", "item"])
    pd.concat([log, log[:7]]).to_csv(tmp_path / "log.csv", index=False)  # a line that stands twice is no repeat
    for choice, rows in (("drop", (~is_repeat).sum()), ("keep", len(log))):
        said = cli("prepare", "--target", tmp_path / "log.csv", "--repeats", choice, "--out", tmp_path / choice)
        facts = cli_json("audit", tmp_path / choice)
        assert facts["target"]["interactions"] == rows
        assert facts["repeat_fraction"] == pytest.approx(is_repeat[-len(log) // 10 :].mean())
        assert f"{is_repeat.mean():.0%} of the target's events" in said


def test_a_history_has_each_pair_once_and_every_event_on_request():
    log = pd.DataFrame({"user": 1, "item": list("abacabadcb"), "time": START + DAY * np.arange(10)})
    dataset = prepared(None, log, "temporal", repeats="keep")
    history = dataset.history(Split.TRAIN)

    def items(each):
        return "".join(dataset.item_ids("target")[each.target.item])

    assert (items(history), items(history.every_event)) == ("cbad", "abacabad")
    assert items(history.without({"target": np.array([False, False, True, False])}).every_event) == "bcbd"
