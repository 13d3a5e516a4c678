import csv
import io
import operator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from helpers import cli, cli_error, cli_json, named_rows

import cdrec
from cdrec.data.readers.items import read_items
from cdrec.data.synthetic import World
from cdrec.runs.recipe import shipped_recipes
from cdrec.training.weights import load_weights

CLOSED_FORMS = {"ease", "gfcf", "rp3beta"}
WITHOUT_VECTORS = CLOSED_FORMS | {
    "content",
    "frequency",
    "popularity",
    "itemknn",
    "walk",
    "fusion",
    "ncf",
    "dtcdr",
    "deepapf",
    "natr",
    "conet",
    "ppgn",
    "mifn",
}
IMPERSONAL = {"popularity", "frequency"}
FOR_STRANGERS = (
    CLOSED_FORMS
    | {"content", "frequency", "popularity", "itemknn", "walk", "fusion", "ials"}
    | {
        "gru4rec",
        "sasrec",
        "srgnn",
        "pinet",
        "psjnet",
        "mifn",
        "c2dsr",
        "abxi",
        "unisrec",
    }
)


def events_of(dataset, *splits):
    rows = pd.concat(named_rows(dataset, domain).assign(domain=domain) for domain in ("source", "target"))
    return rows[rows["split"].isin(splits)].sort_values(["user", "order"])[["user", "item", "domain", "time"]]


@pytest.mark.parametrize("name", shipped_recipes())
def test_lists_are_in_the_evaluators_order_and_vectors_give_their_scores(name, run_of, small):
    run = cdrec.load(run_of(name).path, device="cpu")
    for domain, cases in run.ranks.groupby("domain"):
        lists = run.recommend(k=1000, domain=domain, as_evaluated=True)
        seen = events_of(small, "train", "valid").query("domain == @domain")
        assert cases[["user", "item"]].merge(lists)["rank"].tolist() == cases["rank"].tolist()
        assert lists.merge(seen).empty and len(lists) + len(seen) == len(small.users) * len(small.items[domain])
        if name in WITHOUT_VECTORS:
            with pytest.raises(cdrec.CdrecError, match="has no vectors"):
                run.vectors(domain)
        else:
            users, items = run.vectors(domain)
            products = (users.loc[lists["user"]].to_numpy() * items.loc[lists["item"]].to_numpy()).sum(1)
            np.testing.assert_allclose(products, lists["score"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_stranger_with_a_users_history_gets_much_the_same_list(name, run_of, small):
    run = cdrec.load(run_of(name).path, device="cpu")
    users = small.user_ids[small.interactions("target").user_degree > 5]
    history = events_of(small, "train", "valid")
    history = history[history["user"].isin(users) & ~history["user"].isin(events_of(small, "valid")["user"])]
    if name not in FOR_STRANGERS:
        with pytest.raises(cdrec.CdrecError, match="These take a new user's history"):
            run.recommend(history=history)
        return
    new = run.recommend(history=history.assign(user="new " + history["user"]))
    known = run.recommend(history["user"], as_evaluated=True)
    assert len(new) == len(known) > 30
    # A walk from a stranger also passes through the user whom it copies.
    common = new.assign(user=new["user"].str.removeprefix("new ")).merge(known, on=["user", "item"])
    assert len(common) / len(new) > (0.7 if name in ("walk", "fusion") else 0.97)


@pytest.mark.parametrize("name", shipped_recipes())
def test_lists_for_people_hold_nothing_that_they_have_and_threads_get_the_same(name, run_of, small):
    run = cdrec.load(run_of(name).path, device="cpu")
    rows = named_rows(small, "target")
    items = small.item_ids("target")
    requests = [partial(run.recommend, user) for user in [*small.user_ids[:8], "nobody"]]
    requests += [partial(run.recommend, history=items[:size]) for size in range(4 if name in FOR_STRANGERS else 1)]
    requests += [partial(run.similar, item) for item in items[:4] if name not in IMPERSONAL]
    with ThreadPoolExecutor(8) as pool:  # before any other call, so that they race to load it too
        together = list(pool.map(operator.call, requests))
    assert all(own.equals(request()) for own, request in zip(together, requests, strict=True))
    lists = run.recommend(k=1000)
    assert lists.merge(rows).empty and len(lists) + len(rows) == len(small.users) * len(items)
    if name not in IMPERSONAL:
        asked = [items[0], small.item_ids("source").difference(items)[0]]
        similar = run.warm_up().similar(asked, k=1000, allowed=items[::2])
        assert [set(similar.query("similar_to == @item")["item"]) for item in asked] == [
            set(items[2::2]),
            set(items[::2]),
        ]


@pytest.mark.parametrize("name", ["bprmf", "lightgcn", "itemknn", "ials"])
def test_a_user_whom_the_model_knows_nothing_about_gets_popular_items(name, run_of, small):
    run = cdrec.load(run_of(name).path, device="cpu")
    rows = named_rows(small, "target")
    user = small.user_ids.difference(rows["user"])[0]
    own = run.recommend(user, k=5)
    assert own.drop(columns="user").equals(run.recommend("nobody", k=5).drop(columns="user"))
    assert set(own["basis"]) == {"popular"}
    assert "popular items" in cli("recommend", run.path, "--user", user)
    assert set(run.recommend(rows["user"].value_counts().index[:9])["basis"]) == {"model"}


def test_only_a_historys_positives_count(run_of, small):
    run = cdrec.load(run_of("itemknn").path)
    items = small.item_ids("target")[:3]
    history = pd.DataFrame({"item": items, "quantity": [1, -1, 2], "label": [1, 1, 0]})
    assert run.recommend(history=history).equals(run.recommend(history=items[:1]))


def test_the_command(run_of, small, tmp_path):
    run = run_of("walk").path
    user = small.user_ids[3]
    items = small.item_ids("target")
    whole = pd.DataFrame(cli_json("recommend", run, "--user", user, "-k", 1000)["recommendations"])
    shown = cli("recommend", run, "--user", user, "-k", 3)
    assert [item in shown for item in whole["item"][:4]] == [True, True, True, False]
    (tmp_path / "stock.txt").write_text("\n".join([*items[::5], "discontinued"]))
    some = cli_json("recommend", run, "--user", user, "-k", 4, "--allowed", tmp_path / "stock.txt")["recommendations"]
    assert [row["item"] for row in some] == whole["item"][whole["item"].isin(items[::5])].tolist()[:4]
    new = cli_json("recommend", run, "--item", items[0], "--item", items[1], "-k", 1000)["recommendations"]
    assert {row["item"] for row in new} == set(items[2:])


def test_all_three_files_hold_the_same_lists(run_of, tmp_path):
    run = run_of("popularity")  # whose scores tie
    for name in ("lists.csv", "lists.parquet", "lists.trec"):
        cli("recommend", run.path, "--all", "--out", tmp_path / name)
        assert "already exists" in cli_error("recommend", run.path, "--all", "--out", tmp_path / name)
    lists = pd.read_parquet(tmp_path / "lists.parquet")
    assert lists.equals(cdrec.load(run.path).recommend())
    assert pd.read_csv(tmp_path / "lists.csv", dtype=str)["item"].equals(lists["item"])
    relevant = {user: dict.fromkeys(own["item"], 1) for user, own in run.test.cases("target").groupby("user")}
    parsed = pytrec_eval.parse_run((tmp_path / "lists.trec").read_text().splitlines())
    scores = pd.DataFrame(pytrec_eval.RelevanceEvaluator(relevant, {"ndcg_cut.10"}).evaluate(parsed))
    assert scores.loc["ndcg_cut_10"].mean() == pytest.approx(run.metrics["test"]["ndcg@10"])


def test_export(run_of, tmp_path):
    run = run_of("cdmf").path
    cli("export", run, "--out", tmp_path / "parquet")
    cli("export", run, "--out", tmp_path / "csv", "--format", "csv")
    for name, expected in zip(("users", "items"), cdrec.load(run).vectors(), strict=True):
        table = pd.read_parquet(tmp_path / "parquet" / f"{name}.parquet")
        assert table["id"].tolist() == expected.index.tolist() and np.array_equal(np.stack(table["vector"]), expected)
        np.testing.assert_allclose(
            pd.read_csv(tmp_path / "csv" / f"{name}.csv").filter(regex=r"v\d"), expected, rtol=1e-5
        )


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("walk", ["--user", "nobody", "--on-unknown", "error"], "no user 'nobody'"),
        ("walk", [], "Give one of"),
        ("walk", ["--all"], "need --out"),
        ("walk", ["--all", "--out", "lists.xlsx"], "give --format"),
        ("walk", ["--item", "nothing", "--on-unknown", "error"], "none of the items"),
        ("walk", ["--all", "--out", "lists.csv", "--domain", "source"], "does not score the source"),
        ("walk", ["--all", "--out", "lists.csv", "--allowed", "other.txt"], "None of the allowed ids"),
        ("popularity", ["--history", "other.txt", "--explain"], "cannot explain"),
        ("popularity", ["--similar-to", "a"], "does not relate items"),
        ("walk", ["--similar-to", "a"], "no item 'a'"),
        ("walk", ["--user", "a", "--where", "brand"], "NAME=VALUE"),
        ("walk", ["--user", "a", "--where", "colour=red"], "no attribute 'colour'"),
    ],
)
def test_bad_requests(name, arguments, message, run_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.txt").write_text("a\nb\n")
    assert message in cli_error("recommend", run_of(name).path, *arguments)
    assert [file.name for file in tmp_path.iterdir()] == ["other.txt"]


def test_a_walk_is_explained_by_the_item_that_leads_there(tmp_path):
    """Two cliques share no item, and the new user has one item of each."""
    source, target = (
        pd.DataFrame(
            [
                (f"{clique}{user}", f"{clique}-{kind}{item}")
                for clique in "ab"
                for user in range(9)
                for item in range(4)
            ],
            columns=["user", "item"],
        )
        for kind in "st"
    )
    data = cdrec.prepare(source, target, out=tmp_path / "data", item_ids="shared")
    run = cdrec.train("walk", data, out=tmp_path / "run", final=True)
    history = ["a-s0", "b-t0"]
    reasons = run.explain(history=history).query("reason == 'history'")
    assert len(reasons) == 7 and (reasons["item"].str[0] == reasons["because_of"].str[0]).all()
    assert reasons["share"].between(0.99, 1.001).all()


def test_pgprec_shows_its_prompts(run_of, small):
    prompts = load_weights(run_of("pgprec").path)["prompts"]
    user = prompts["user"][0].item()
    expected = small.item_ids("target")[prompts["item"][prompts["user"] == user].numpy()]
    answer = cli_json("recommend", run_of("pgprec").path, "--user", small.user_ids[user], "--explain")
    assert [row["because_of"] for row in answer["reasons"]] == [*expected, ""]
    assert "3 soft prompts" in cli("recommend", run_of("pgprec").path, "--user", small.user_ids[user], "--explain")
    assert "cannot explain" in cli_error("recommend", run_of("cmf").path, "--user", small.user_ids[user], "--explain")


@pytest.mark.parametrize("name", ["popularity", "pgprec", "fusion", "sasrec"])
def test_a_final_model_knows_every_row_and_has_no_test_metrics(name, small, small_folder, tmp_path):
    cli("train", name, "--data", small_folder, "--out", tmp_path / "run", "--epochs", 2, "--final")
    run = cdrec.load(tmp_path / "run")
    rows = named_rows(small, "target")
    lists = run.recommend(k=1000)
    assert lists.merge(rows).empty and len(lists) + len(rows) == len(small.users) * len(small.items["target"])
    assert name != "popularity" or (lists["score"] == lists["item"].map(rows["item"].value_counts())).all()
    assert not [key for key in run.metrics if "test" in key] and not (run.path / "ranks.parquet").exists()
    assert "final model" in cli_error("evaluate", run.path, "--negatives", 5)
    assert "final model" in cli_error("compare", run.path, "--reference", run.path, "--out", tmp_path / "report")


@pytest.mark.parametrize(
    "text",
    [
        "007\n#2\n",
        ",0\n0,007\n1,#2\n",
        ",item\n0,007\n1,#2\n",
        '\ufeffIn stock\r\n\r\nItem ID\r\n 007 \r\n"#2"\r\n',
        "sku;\n007;\n;\n#2;",
        "Stock list\nname;SKU\nx;007\ny;#2\n",
        '{"id": "007"}\n{"id": "#2"}\n',
    ],
)
def test_lists_as_users_save_them(text, tmp_path):
    (tmp_path / "items").write_bytes(text.encode())
    assert read_items(tmp_path / "items") == ["007", "#2"]


def test_an_id_of_two_items_needs_its_domain(tmp_path):
    source, target = (
        rows.assign(item=pd.factorize(rows["item"])[0]) for rows in World(users=60, items=40, tastes=2).events()
    )
    run = cdrec.train(
        "itemknn", cdrec.prepare(source, target, out=tmp_path / "data", item_ids="separate"), out=tmp_path / "run"
    )
    with pytest.raises(cdrec.CdrecError, match="domain column"):
        run.recommend(history=[3])
    assert set(run.recommend(history=pd.DataFrame({"item": [3], "domain": "Source"}))["basis"]) == {"popular"}
    assert "3" not in run.recommend(history=pd.DataFrame({"item": [3], "domain": "target"}), k=100)["item"].tolist()


def test_users_text_stays_text(tmp_path):
    nasty = "=1+1 <script>[bold]$x_1$ \\input{a} 100% \x1b[2J"
    source, target = (
        rows.assign(user="@" + rows["user"], item="=" + rows["item"])
        for rows in World(users=40, items=30, tastes=2).events()
    )
    titles = pd.DataFrame({"item": target["item"].unique(), "title": nasty})
    data = cdrec.prepare(source, target, titles=titles, name=nasty, out=tmp_path / "data")
    (tmp_path / "=<b>_&.py").write_text(shipped_recipes()["bprmf"].read_text())
    run = cdrec.train(tmp_path / "=<b>_&.py", data, out=tmp_path / "=<i>#1", epochs=1)
    own = ["--recipe", tmp_path / "=<b>_&.py"]
    shown = cli("recommend", run.path, "--user", target["user"][0], *own) + cli("evaluate", run.path)
    assert "<script>[bold]$x_1$" in shown and "\x1b" not in shown
    for name in ("lists.csv", "lists.parquet"):
        cli("recommend", run.path, "--all", "--out", tmp_path / name, *own)
    cli("export", run.path, "--out", tmp_path / "vectors", "--format", "csv", *own)
    assert set(pd.read_parquet(tmp_path / "lists.parquet")["title"]) == {nasty}
    assert set(run.recommend(k=1000, allowed=tmp_path / "lists.csv")["item"]) == set(run.recommend()["item"])
    for file in tmp_path.rglob("*.csv"):
        cells = {cell for row in csv.reader(io.StringIO(file.read_text())) for cell in row}
        assert not [cell for cell in cells if cell.startswith(("=", "@"))] and any(
            cell[:2] in ("'=", "'@") for cell in cells
        )
    cdrec.compare([run], cdrec.train("popularity", data, out=tmp_path / "other"), out=tmp_path / "report")
    pages = {suffix: (tmp_path / "report" / f"report.{suffix}").read_text() for suffix in ("html", "md", "tex")}
    for page in (pages["html"], pages["md"], run._repr_html_(), data._repr_html_()):
        assert "&lt;script&gt;" in page and "<script>" not in page and "=<b>" not in page
    assert r"\input{" not in pages["tex"] and r"\$x\_1\$" in pages["tex"]


def test_a_trec_run_refuses_ids_with_spaces(tmp_path):
    source, target = (rows.assign(user="Dr " + rows["user"]) for rows in World(users=40, items=30, tastes=2).events())
    run = cdrec.train("popularity", cdrec.prepare(source, target, out=tmp_path / "data"), out=tmp_path / "run")
    assert "has a space" in cli_error("recommend", run.path, "--all", "--out", tmp_path / "lists.trec")
    assert not list(tmp_path.glob("*lists*"))


def test_a_product_of_both_domains_is_never_offered_to_a_stranger_who_has_it(tmp_path):
    data = cdrec.prepare(
        *World(users=40, items=30, tastes=2, cross_listed=1).events(), keep_cross_listed=True, out=tmp_path / "data"
    )
    run = cdrec.train("popularity", data, out=tmp_path / "run")
    product = data.items("source").merge(data.items(), on="id")["id"][0]
    for domain in ("source", "target"):
        lists = run.recommend(history=pd.DataFrame({"item": [product], "domain": "source"}), k=100, domain=domain)
        assert set(data.items(domain)["id"]) - set(lists["item"]) == {product}


def test_a_strangers_history_is_cut_into_windows_like_a_users(tmp_path):
    source, target = (
        rows.assign(time=rows["time"] + rows.index) for rows in World(users=60, items=60, tastes=2).events()
    )
    data = cdrec.prepare(source, target, split="windows", min_window=0, window_days=500, out=tmp_path / "data")
    run = cdrec.train("sasrec", data, out=tmp_path / "run", epochs=1, final=True)
    events = pd.concat(map(data.events, ("source", "target")))
    new = run.recommend(history=events)
    known = run.recommend()
    assert len(new.merge(known, on=["user", "item"])) > 0.95 * len(known)
