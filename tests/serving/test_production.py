"""A run behind a shop: strangers, filters, similar items, reasons, forks and large requests."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json, interactions
from logs import DAY, shop

import cdrec
from cdrec.serving.new_users import MOST_EVENTS
from cdrec.serving.popular import popular_lately

GROUP = np.argsort(np.random.default_rng(0).permutation(120)) // 10  # of each of `shop`'s items
FILMS = [f"film-{number}" for number in range(120)]
BOOKS = [f"book-{number}" for number in range(120)]
OPTIONS = {
    "fusion": {"epochs": 4},
    "ials": {"use_source": True, "dim": 12, "epochs": 4},
    "itemknn": {"use_source": True},
    "lightgcn": {"epochs": 20, "dim": 16, "lr": 0.05},
}


def group_of(ids):
    return GROUP[pd.Series(ids).str[5:].astype(int)]


@pytest.fixture(scope="module")
def run_on_shop(tmp_path_factory):
    """A user's books and films are of one group."""
    folder = tmp_path_factory.mktemp("shop")
    films = shop(400, "u", 1, item_name=FILMS.__getitem__)
    groups = group_of(films["item"])
    rng = np.random.default_rng(0)
    books = films.assign(item=[BOOKS[rng.choice(np.flatnonzero(group == GROUP))] for group in groups])
    items = pd.DataFrame({"item": FILMS, "Brand": ["Acme", "Bolt", "Cog"] * 40, "genres": ["Drama|War", "Comedy"] * 60})
    data = cdrec.prepare({"books": books}, films, meta=items, split="random", out=folder / "data")
    return cache(lambda name: cdrec.train(name, data, out=folder / name, **OPTIONS.get(name, {})))


def test_popular_lately_by_hand():
    events = interactions(np.ones((1, 3)))

    def scores(items, days):
        return popular_lately(replace(events, user=np.zeros(len(items), int), item=items, time=days * DAY, order=days))

    items = np.repeat([0, 1, 2], [90, 3, 7])
    assert scores(items, np.arange(100.0)) == pytest.approx([90 / 91, 3 + 3 / 91, 7 + 7 / 91])
    assert scores(items, np.full(100, np.nan)).tolist() == [90, 3, 7]
    items = np.repeat([0, 1, 2], [45_000, 3800, 1200])  # 40 a day for years
    assert scores(items, np.arange(50_000) / 40).astype(int).tolist() == [0, 1, 1200]


@pytest.mark.parametrize("name", ["itemknn", "lightgcn"])
def test_everyone_gets_a_list(name, run_on_shop, tmp_path):
    run = run_on_shop(name)
    events = cdrec.Data(run.path / "data").events()
    counts = events[events["time"] >= events["time"].quantile(0.9)]["item"].value_counts()
    lists = run.recommend(["stranger", "u3", "other"], k=5)
    assert lists.groupby("user", sort=False)["basis"].agg("".join).to_dict() == {
        "stranger": "popular" * 5,
        "u3": "model" * 5,
        "other": "popular" * 5,
    }
    assert counts[lists["item"][:5]].tolist() == counts[:5].tolist()
    assert lists[5:10].reset_index(drop=True).equals(run.recommend("u3", k=5))
    (tmp_path / "empty.csv").write_text("item,time\n")
    for empty in ([], pd.DataFrame({"item": []}), tmp_path / "empty.csv"):
        assert run.recommend(history=empty, k=5)["item"].equals(lists["item"][:5])
        with pytest.raises(cdrec.CdrecError, match="empty"):
            run.recommend(history=empty, on_unknown="error")
    with pytest.raises(cdrec.CdrecError, match="no user 'stranger'"):
        run.recommend("stranger", on_unknown="error")


def test_a_visitor_with_nothing_that_counts_is_not_dropped(run_on_shop):
    history = pd.DataFrame({"user": list("cab"), "item": [FILMS[0], "gone", FILMS[1]], "quantity": [-1, 1, 1]})
    lists = run_on_shop("itemknn").recommend(history=history, k=1)
    assert lists[["user", "basis"]].to_numpy().tolist() == [["c", "popular"], ["a", "popular"], ["b", "model"]]


def test_a_plain_frame_is_read_as_a_file_would_be(run_on_shop, tmp_path):
    run = run_on_shop("fusion")
    times = pd.to_datetime(["2021-03-02", "2021-01-01", "2021-02-01"]).tz_localize("Asia/Tokyo")
    basket = pd.DataFrame(
        {"item": [FILMS[0], BOOKS[5], FILMS[9]], "domain": ["target", "books", "target"], "time": times}
    )
    basket.to_csv(tmp_path / "basket.csv", index=False)
    assert run.recommend(history=basket).equals(run.recommend(history=tmp_path / "basket.csv"))


@pytest.mark.parametrize("name", ["itemknn", "ials"])
@pytest.mark.parametrize("user", ["u3", "stranger"])
def test_filters(name, user, run_on_shop, tmp_path, caplog):
    run = run_on_shop(name)
    whole = run.recommend(user, k=1000)["item"]
    number = whole.str[5:].astype(int)
    chosen = {"where": {"brand": ["ACME", "cog"], "Category": "war"}, "allowed": FILMS[:100]}
    expected = whole[(number % 3 != 1) & (number % 2 == 0) & (number < 100)].tolist()
    assert run.recommend(user, k=5, exclude=expected[0], **chosen)["item"].tolist() == expected[1:6]
    (tmp_path / "sold-out.txt").write_text("\n".join([expected[1], "gone"]))
    options = ["--where", "brand=Acme", "--where", "Brand=Cog", "--where", "genre=War", "--exclude", expected[0]]
    answer = cli_json(
        "recommend", run.path, "--user", user, "-k", 200, *options, "--exclude", tmp_path / "sold-out.txt"
    )
    assert [row["item"] for row in answer["recommendations"] if row["item"] in FILMS[:100]] == expected[2:]
    with pytest.raises(cdrec.CdrecError, match="misspelt"):
        run.recommend(user, exclude="misspelt.csv")
    assert run.recommend(user, where={"brand": "none such"}).empty and run.recommend(user, allowed=[]).empty
    assert run.recommend(user, exclude=pd.DataFrame({"item": []})).equals(run.recommend(user))
    (tmp_path / "sold-out.txt").write_text("")
    assert run.recommend(user, exclude=tmp_path / "sold-out.txt").equals(run.recommend(user))
    assert "sold-out.txt is empty. Nothing is excluded." in caplog.text


@pytest.mark.parametrize("name", ["fusion", "ials", "itemknn", "lightgcn", "walk"])
@pytest.mark.parametrize("items", [FILMS, BOOKS], ids=["within", "across"])
def test_similar_items_are_of_the_same_group(name, items, run_on_shop):
    similar = run_on_shop(name).similar(items[:30], k=5)
    assert len(similar) == 150 and (similar["similar_to"] != similar["item"]).all()
    assert (group_of(similar["similar_to"]) == group_of(similar["item"])).mean() > 0.9


def test_similar_items_of_vectors_are_their_cosines(run_on_shop, tmp_path):
    run = run_on_shop("ials")
    vectors = run.vectors()[1]
    directions = vectors.div(np.linalg.norm(vectors, axis=1), axis=0)
    expected = (directions @ directions.loc[FILMS[7]]).drop(FILMS[7]).nlargest(4)
    cli("recommend", run.path, "--similar-to", FILMS[7], "-k", 4, "--out", tmp_path / "like.parquet")
    similar = pd.read_parquet(tmp_path / "like.parquet")
    assert similar["item"].tolist() == expected.index.tolist() and np.allclose(similar["score"], expected, atol=1e-5)
    assert set(run.similar("gone", on_unknown="popular")["basis"]) == {"popular"}
    assert similar["item"][0] in cli("recommend", run.path, "--similar-to", FILMS[7])


def test_without_fusions_named_cause_an_item_falls_further_than_without_another(run_on_shop):
    run = run_on_shop("fusion")
    rng = np.random.default_rng(0)
    falls = []
    domains = set()
    for films in (0, 1, 2) * 4:
        basket = [*rng.choice(BOOKS, 4 - films, replace=False), *rng.choice(FILMS, films, replace=False)]
        reasons = run.explain(history=basket, k=6).drop_duplicates("item")
        without = {item: run.recommend(history=[each for each in basket if each != item], k=200) for item in basket}
        for row in reasons[reasons["because_of"] != ""].itertuples():
            ranks = {item: lists.set_index("item")["rank"][row.item] for item, lists in without.items()}
            falls.append(ranks.pop(row.because_of) > max(ranks.values()))
            domains.add(row.domain)
            assert (
                f'"{row.because_of}" ({"books" if row.domain == "source" else "target"}): {row.reason}'
                in row.explanation
            )
    assert len(falls) > 60 and np.mean(falls) > 0.9 and domains == {"source", "target"}
    assert "Because of" in cli("recommend", run.path, "--user", "u3", "--explain")


@pytest.mark.parametrize("name", ["fusion", "ials", "walk"])
def test_a_very_long_basket(name, run_on_shop):
    run = run_on_shop(name)
    assert run.recommend(history=FILMS[:100] * 100, k=10**9).equals(run.recommend(history=FILMS[:100], k=20))
    with pytest.raises(cdrec.CdrecError, match="100,000 events"):
        run.recommend(history=FILMS[:1] * (MOST_EVENTS + 1))


def test_streamed_blocks_are_the_whole(run_on_shop, monkeypatch):
    run = run_on_shop("ials")
    whole = run.recommend()
    monkeypatch.setattr("cdrec.serving.view._MOST_USERS", 150)
    blocks = list(run.stream())
    assert len(blocks) == 3 and pd.concat(blocks, ignore_index=True)[["user", "item"]].equals(whole[["user", "item"]])


FORKING = """
import os, signal, sys, torch, cdrec
run = cdrec.load(sys.argv[1], device="cpu").warm_up()
torch.rand(1000, 1000).exp()  # starts OpenMP's threads
expected = run.recommend()["item"]
run._service.turn.acquire()  # as a thread in mid-request would have
if not os.fork():
    signal.alarm(30)
    torch.rand(1000, 1000).exp()
    os._exit(int((run.recommend()["item"] == expected).mean() < 0.99))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_run_works_in_a_forked_child(run_on_shop):
    command = [sys.executable, "-c", FORKING, run_on_shop("walk").path]
    assert subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "2"}, check=False).returncode == 0
