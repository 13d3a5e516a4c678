"""`cdrec update`: against a fresh `prepare` and training, and against the run that it started from."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_error, named_rows
from logs import DAY, START, funnel, groceries, shop

import cdrec
from cdrec.runs.recipe import shipped_recipes
from cdrec.storage import file_digest

BUILT_ANEW = {"content", "frequency", "itemknn", "popularity", "walk", "fusion", "ials", "ease", "gfcf", "rp3beta"}
LATER = START + 250 * DAY
FILMS = shop(150, "u", 1, items=60, item_name="film-{}".format)
BOOKS = shop(150, "u", 2, items=40, item_name="book-{}".format)
IS_OLD = (FILMS["time"] < LATER) & (FILMS["user"] != "u7") & (FILMS["item"] != "film-3")
ITEMS = pd.DataFrame(
    {
        "item": [f"film-{number}" for number in range(60)],
        "title": [f"Film of kind{number % 6}" for number in range(60)],
        "brand": ["Acme", "Bolt"] * 30,
        "price": np.arange(60) + 0.5,
    }
)


def digests(folder):
    return {file: file_digest(file) for file in folder.rglob("*") if file.is_file()}


def events_of(run, domain="target"):
    return cdrec.Data(run.path / "data").events(domain)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    books = {"books": BOOKS[BOOKS["time"] < LATER]}
    data = cdrec.prepare(books, FILMS[IS_OLD], meta=ITEMS.drop(3), out=folder / "data")
    return cdrec.train("itemknn", data, out=folder / "run", use_source=True, final=True)


def test_an_update_equals_preparing_and_training_afresh(old, tmp_path):
    before = digests(old.path)
    FILMS[~IS_OLD | (FILMS.index % 9 == 0)].to_csv(tmp_path / "films.csv", index=False)
    BOOKS[BOOKS["time"] >= LATER].to_csv(tmp_path / "books.csv", index=False)
    files = ["--events", tmp_path / "films.csv", "--events", tmp_path / "books.csv", "--events", tmp_path / "films.csv"]
    cli("update", old.path, *files, "--out", tmp_path / "new")
    data = cdrec.prepare({"books": BOOKS}, FILMS, meta=ITEMS.drop(3), out=tmp_path / "data")
    fresh = cdrec.train("itemknn", data, out=tmp_path / "fresh", use_source=True, final=True)
    new = cdrec.load(tmp_path / "new")
    assert new.recommend().drop(columns="title").equals(fresh.recommend().drop(columns="title"))
    assert events_of(new).drop(columns="split").equals(data.events().drop(columns="split"))
    given = new.config["update"]["given"]
    assert (given["new_events"], given["new_items"]) == ((~IS_OLD).sum() + (BOOKS["time"] >= LATER).sum(), 1)
    assert digests(old.path) == before
    again = new.update(FILMS, out=tmp_path / "again")
    assert again.config["update"]["given"]["new_events"] == 0 and again.recommend().equals(new.recommend())
    # Its dataset can be trained on, and has the validation and test that it had.
    trained = [
        cdrec.train("popularity", each.path / "data", out=tmp_path / f"on-{each.path.name}") for each in (old, new)
    ]
    assert trained[0].ranks[["user", "item"]].equals(trained[1].ranks[["user", "item"]])


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_model_takes_an_update_and_says_what_it_could_not(name, run_of, small, tmp_path):
    run = cdrec.load(run_of(name).path, device="cpu")
    user = small.user_ids[small.interactions("target").user_degree.argmax()]
    before = run.recommend(user, k=1000)
    items = small.item_ids("target")
    pairs = [(user, before["item"][0]), ("newcomer", items[0]), ("newcomer", items[1]), ("newcomer", "novelty")]
    events = pd.DataFrame(pairs, columns=["user", "item"]).assign(
        time=small.events["target"]["time"].max() + DAY * np.arange(4)
    )
    new = run.update(events, out=tmp_path / "new")
    lists = new.recommend([user, "newcomer"], k=1000)
    assert lists.merge(pd.concat([events, named_rows(small, "target")]), on=["user", "item"]).empty
    lacking = " ".join(new.config["update"]["not_taken_in"])
    assert (
        ("novelty" in lists["item"].tolist()[: len(before)]) == (name in BUILT_ANEW) == ("1 new items" not in lacking)
    )
    is_popular = set(lists.query("user == 'newcomer'")["basis"]) == {"popular"}
    assert is_popular == ("1 new users" in lacking) == (not new._service.recommender.loaded.model.scores_strangers)
    if name in ("bprmf", "lightgcn", "ncf", "pgprec"):
        assert lists.query("user == @user")["item"].tolist() == before["item"][1:].tolist()
    if name == "sasrec":
        assert new.recommend("newcomer")["item"].equals(run.recommend(history=items[:2])["item"])
    if name in ("pgprec", "walk", "fusion"):
        assert set(new.explain(user)["because_of"]) - {""} <= {*items, *small.item_ids("source")}


def test_an_update_with_the_validation_rows_is_tested_like_a_refit(old, tmp_path):
    data = cdrec.Data(old.path / "data")
    plain, refit = (cdrec.train("itemknn", data, out=tmp_path / str(each), refit=each) for each in (False, True))
    events = data.events()
    same = plain.update(events.query("split == 'train'").drop(columns="split"), out=tmp_path / "same")
    updated = plain.update(events.query("split == 'valid'").drop(columns="split"), out=tmp_path / "valid")
    assert same.ranks.equals(plain.ranks) and updated.ranks.equals(refit.ranks) and not plain.ranks.equals(refit.ranks)
    assert set(cdrec.compare([updated], refit)["verdict"]) == {"equivalent"}
    leaked = plain.update(events.query("split == 'test'")[:1].drop(columns="split"), out=tmp_path / "test")
    assert "final model" in cli_error("evaluate", leaked.path) and "test" not in leaked.metrics


def test_a_few_new_descriptions_are_read_as_the_first_were(old, tmp_path):
    meta = pd.DataFrame({"item": ["film-0", "film-99"], "Brand": ["Cog", "Bolt"], "price": [None, 1000.0]})
    new = old.update(meta=meta, out=tmp_path / "new")
    before, after = (cdrec.Data(each.path / "data").items().set_index("id") for each in (old, new))
    assert set(after["attributes"]["film-99"]) == set(before["attributes"]["film-59"])
    assert set(after["attributes"]["film-0"]) == set(before["attributes"]["film-0"]) ^ {"brand=Acme", "brand=Cog"}
    assert after["title"].drop("film-99").equals(before["title"])
    assert new.recommend("stranger", where={"brand": "cog"})["item"].tolist() == ["film-0"]


def test_fusion_lists_a_new_item_by_its_content(tmp_path):
    groups = np.argsort(np.random.default_rng(0).permutation(60)) // 10
    items = ITEMS[["item"]].assign(title=[f"Film of kind{group}" for group in groups])
    data = cdrec.prepare(None, FILMS[FILMS["item"] != "film-3"], meta=items.drop(3), out=tmp_path / "data")
    run = cdrec.train("fusion", data, out=tmp_path / "run", epochs=3)
    new = run.update(meta=items[3:4].assign(description="A kind of content that no item had"), out=tmp_path / "new")
    new = new.update(FILMS[FILMS["item"] == "film-3"], out=tmp_path / "newer")
    shutil.rmtree(tmp_path / "run")
    assert len(new.similar("film-3")) == len(new.explain(history=["film-3"]).drop_duplicates("item")) == 10
    ranks = [
        new.recommend(history=[f"film-{number}"], k=60).set_index("item")["rank"]["film-3"] for number in range(4, 60)
    ]
    assert np.mean(ranks, where=groups[4:] == groups[3]) < 11 < 20 < np.mean(ranks, where=groups[4:] != groups[3])


def test_kinds_columns_and_zeros_are_as_in_prepare(tmp_path):
    log = funnel(60, 40).rename(columns={"user": "who"})
    log["who"] = log["who"].map("{:04}".format)
    data = cdrec.prepare(None, log[log["time"] < LATER], goal="purchase", user_column="who", out=tmp_path / "data")
    run = cdrec.train("popularity", data, out=tmp_path / "run", final=True)
    log.astype({"who": int}).to_csv(tmp_path / "log.csv", sep=";", index=False)
    new = run.update(tmp_path / "log.csv", out=tmp_path / "new")
    whole = cdrec.prepare(None, log, goal="purchase", user_column="who", out=tmp_path / "whole")
    for domain in ("source", "target"):
        assert events_of(new, domain).drop(columns="split").equals(whole.events(domain).drop(columns="split"))
    views = log.query("event == 'view'")[:3].assign(who="9999")  # a night without purchases
    assert len(events_of(new.update(views, out=tmp_path / "views"), "source")) == len(whole.events("source")) + 3


def updated(folder, first, later, source=None, **options):
    """The events that an update with a file adds to a dataset of the `first` rows."""
    data = cdrec.prepare(source, first, out=folder / "data", **options)
    run = cdrec.train("popularity", data, out=folder / "run")
    (folder / "later.csv").write_text(later)
    new = run.update(folder / "later.csv", out=folder / "new")
    added = events_of(new).query("split == 'withheld'")
    assert len(added) == new.config["update"]["given"]["new_events"]
    return list(zip(added["user"], added["item"], added["time"].dt.strftime("%Y-%m-%d"), strict=True))


FIRST = FILMS[:300]
ONE = [("x", "film-1", "2021-10-03")]
ALTERNATING = np.arange(len(FIRST)) % 4


@pytest.mark.parametrize(
    ("first", "options", "later", "expected"),
    [
        (FIRST.assign(rating=ALTERNATING.clip(max=1)), {}, "user,item,time,rating\nx,film-1,2021-10-03,0", []),
        (FIRST.assign(type="purchase"), {}, "user,item,time,type\nx,film-1,2021-10-03,unsubscribe", []),
        (FIRST.assign(event="purchase"), {}, "user,item,time,event\nx,film-1,2021-10-03,view", []),
        (FIRST.assign(quantity=1), {}, "user,item,time,quantity\nx,film-1,2021-10-03,-1", []),
        (
            FIRST.assign(ok=1, qq=1),
            {"label_column": "ok", "quantity_column": "qq"},
            "user,item,time,ok\nx,film-1,2021-10-03,1\ny,film-1,2021-10-03,0",
            ONE,
        ),
        (
            FIRST.assign(time=pd.to_datetime(FIRST["time"], unit="s").dt.strftime("%d/%m/%Y")),
            {},
            "user,item,time\nx,film-1,03/10/2021",
            ONE,
        ),
        (
            FIRST.assign(category="Books"),
            {"source": {"books": BOOKS}},
            "user,item,time,category\nx,film-1,2021-10-03,Books",
            ONE,
        ),
        (
            FIRST[["item", "user", "time"]],
            {"user_column": 2, "item_column": 1},
            "user,item,time\nx,film-1,2021-10-03",
            ONE,
        ),
        (
            FIRST.assign(user=FIRST["user"].str[1:].str.zfill(4)),
            {},
            "user,item,time\n777,film-1,2021-10-03",
            [("0777", *ONE[0][1:])],
        ),
    ],
    ids=[
        "ratings of 0",
        "unusual kind",
        "other kind",
        "return",
        "fewer columns",
        "day first",
        "category",
        "header",
        "zeros",
    ],
)
def test_a_nights_few_rows_are_read_as_the_whole_log_was(first, options, later, expected, tmp_path):
    assert updated(tmp_path, first, later, **options) == expected


def test_a_sources_rows_keep_their_domain_and_their_kinds(tmp_path):
    books = BOOKS.assign(event="read").replace({"book-1": "film-1"})
    films = FILMS.assign(event=np.where(FILMS.index % 3, "purchase", "view"))
    data = cdrec.prepare({"books": books}, films, goal="purchase", item_ids="separate", out=tmp_path / "data")
    run = cdrec.train("popularity", data, out=tmp_path / "run", final=True)
    assert run.update([books, films], meta=ITEMS[:0], out=tmp_path / "new").config["update"]["given"]["new_events"] == 0


def test_repeats_count_once_for_each_time(tmp_path):
    log = groceries(30, 40)
    run = cdrec.train(
        "frequency", cdrec.prepare(None, log, repeats="keep", out=tmp_path / "data"), out=tmp_path / "run"
    )
    again = log[:5].assign(time=log["time"][:5] + 1)
    new = run.update(pd.concat([log[:9], again, again]), out=tmp_path / "new")
    assert len(events_of(new)) == len(log) + 5


def test_new_events_join_a_users_latest_window(tmp_path):
    data = cdrec.prepare(BOOKS, FILMS[IS_OLD], split="windows", min_window=0, window_days=150, out=tmp_path / "data")
    run = cdrec.train("gru4rec", data, out=tmp_path / "run", epochs=1).update(FILMS, out=tmp_path / "new")
    events = pd.concat([events_of(run, "source"), events_of(run)]).query("user == 'u3'")
    assert run.recommend("u3")["item"].equals(run.recommend(history=events.drop(columns="split"))["item"])


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (FILMS.drop(columns="time"), "have none"),
        (pd.concat([FILMS, BOOKS]), "whose 'film-3' is"),
        (pd.concat([BOOKS[:9], FILMS[:1].assign(item="film-new")]), "whose 'film-new' is"),
        (pd.concat([BOOKS.assign(domain="books"), FILMS.assign(domain="movies")]), "'movies', which is no domain"),
        ({"music": FILMS}, "no domain"),
        (FILMS.drop(columns="user"), "no user column"),
        (None, "Give events"),
    ],
)
def test_bad_updates_leave_nothing(events, message, old, tmp_path):
    with pytest.raises(cdrec.CdrecError, match=message):
        old.update(events, out=tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_a_file_of_nothing_but_broken_rows_is_no_quiet_night(old, tmp_path):
    (tmp_path / "films.csv").write_text("user,item,time\nu1,film-1,yesterday\nu2,film-2,today\n")
    message = cli_error(
        "update", old.path, "--events", tmp_path / "films.csv", "--skip-broken", "--out", tmp_path / "new"
    )
    assert "2 of 2 rows are broken" in message and not (tmp_path / "new").exists()


def test_a_failed_write_leaves_the_old_run_and_no_new_one(old, tmp_path, monkeypatch):
    before = digests(old.path)

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("cdrec.serving.updates.write_json", fail)
    for out, message in ((tmp_path / "new", "No space"), (old.path, "already exists"), (old.path / "in", "inside")):
        with pytest.raises(cdrec.CdrecError, match=message):
            old.update(FILMS, out=out)
    assert digests(old.path) == before and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["fusion", "pgprec", "walk", "temporal-mifn"])
def test_a_run_of_format_1_can_be_updated(name, tmp_path):
    run = cdrec.load(Path(__file__).parents[1] / "formats/1/runs" / name, device="cpu")
    first = run.recommend(k=1)[:1][["user", "item"]]
    new = run.update(first.assign(time=2e9), out=tmp_path / "new")
    assert new.recommend(first["user"], k=1000).merge(first).empty and new.config["format_version"] == 2
