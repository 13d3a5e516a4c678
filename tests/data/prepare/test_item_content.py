"""Item tables, vectors and new items, from files to a dataset."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import cli, named_rows
from logs import shop

import cdrec
from cdrec.data.content.tfidf import tfidf_views
from cdrec.data.dataset import Dataset
from cdrec.data.hashing import hash_ids
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.readers.item_tables import read_item_table, read_vectors
from cdrec.data.settings import PrepareSettings
from cdrec.errors import CdrecError

NUMBERS = np.arange(40)
ITEMS = pd.DataFrame(
    {
        "sku": [f"t{n}" for n in NUMBERS],
        "name": [f"Tea number {n % 4}" for n in NUMBERS],
        "description": [f"Leaves, picked in year {n}" for n in NUMBERS],
        "genres": [["Drinks", f"Kind {n % 2}"] for n in NUMBERS],
        "brand": [f"Maker {n % 3}" for n in NUMBERS],
        "price": NUMBERS + 0.5,
        "supplier_id": 7000 + NUMBERS,
        "image": [f"https://example.com/{n}.png" for n in NUMBERS],
        "salesRank": NUMBERS % 5,
    }
)


def log(prefix, items=30, users=range(60)):
    rng = np.random.default_rng(len(prefix) + items)
    rows = [(f"u{user}", f"{prefix}{item}") for user in users for item in rng.choice(items, 6, replace=False)]
    return pd.DataFrame(rows, columns=["user", "item"])


def dataset_of(source=None, target=None, settings=None, **inputs):
    return prepare(Inputs(source, log("t") if target is None else target, **inputs), PrepareSettings(**settings or {}))


def test_each_column_gets_its_use():
    table = read_item_table(ITEMS)
    assert [name for name, use in table.uses.items() if "left out" in use] == ["supplier_id", "image", "salesRank"]
    first = table.rows.iloc[0]
    assert (first["title"], first["text"]) == ("Tea number 0", "Leaves, picked in year 0")
    assert first["categories"] == ["Drinks", "Kind 0"]
    assert first["attributes"][0] == "brand=Maker 0"
    assert table.rows["attributes"].str[1].value_counts().tolist() == [4] * 10


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_csv(path, index=False),
        lambda table, path: table.assign(genres=table["genres"].str.join("|")).to_csv(path, sep=";", index=False),
        lambda table, path: table.to_parquet(path),
        lambda table, path: table.to_json(path, orient="records", lines=True),
        lambda table, path: table.to_json(path, orient="records"),
    ],
)
def test_any_form_gives_the_same_dataset(save, tmp_path):
    save(ITEMS, tmp_path / "items")
    assert dataset_of(meta=tmp_path / "items").fingerprint == dataset_of(meta=ITEMS).fingerprint


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_prices_are_read_in_any_spelling(marks):
    prices = ITEMS["price"] * 100 + 0.25
    spelt = prices.map("${:,.2f}".format).str.translate(str.maketrans(",.", marks))
    assert read_item_table(ITEMS.assign(price=spelt)).rows.equals(read_item_table(ITEMS.assign(price=prices)).rows)


def test_a_row_of_totals_is_no_item():
    totals = pd.DataFrame({"sku": ["Total"], "price": [800.0]})
    assert "Total" not in dataset_of(meta=pd.concat([ITEMS, totals])).item_ids("target")


def test_content_is_stored_and_fingerprinted(tmp_path):
    vectors = pd.DataFrame(np.arange(80.0).reshape(40, 2), ITEMS["sku"].to_numpy())
    dataset = dataset_of(meta=ITEMS, vectors=vectors)
    dataset.save(tmp_path / "data")
    assert Dataset.load(tmp_path / "data").items["target"].set_index("id")["vector"]["t3"].tolist() == [6, 7]
    others = [(ITEMS, vectors + 1), *((ITEMS.assign(**{name: "x y"}), vectors) for name in ("brand", "description"))]
    assert dataset.fingerprint not in [dataset_of(meta=meta, vectors=own).fingerprint for meta, own in others]


def test_vectors_as_lists_or_columns(tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 1200)).astype(np.float32)
    lists = pd.DataFrame({"item": ITEMS["sku"], "embedding": list(values)})
    lists.to_parquet(tmp_path / "lists")
    pd.DataFrame(values, ITEMS["sku"]).add_prefix("v").copy().assign(remark="a b").to_csv(
        tmp_path / "columns", sep=";", decimal=","
    )
    for source in (lists, tmp_path / "lists", tmp_path / "columns"):
        np.testing.assert_allclose(np.stack(read_vectors(source).rows["vector"]), values, rtol=1e-6)
    with pytest.raises(CdrecError, match="as many numbers in every row"):
        read_vectors(pd.DataFrame({"item": ["a", "b"], "vector": [[1, 2], [3]]}))


@pytest.mark.parametrize(
    ("settings", "role", "count"),
    [({}, "meta", 40), ({"new_items": "none"}, "meta", 30), ({"min_item": 2}, "meta", 30), ({}, "titles", 30)],
)
def test_items_without_events_join_the_catalogue(settings, role, count):
    dataset = dataset_of(settings=settings, **{role: ITEMS})
    assert len(dataset.items["target"]) == count
    assert (np.diff(hash_ids(dataset.item_ids("target")).astype(float)) > 0).all()
    assert set(map(tuple, named_rows(dataset, "target")[["user", "item"]].to_numpy())) == set(
        map(tuple, log("t").to_numpy())
    )


def test_a_table_of_a_source_adds_nothing_to_the_target():
    of_source = ITEMS.assign(sku=ITEMS["sku"].str.replace("t", "book"))
    assert len(dataset_of(log("book"), meta=of_source).items["target"]) == 30
    assert len(dataset_of(log("book"), meta=pd.concat([ITEMS, of_source])).items["target"]) == 30
    labelled = pd.concat([ITEMS.assign(domain="target"), of_source.assign(domain="source")])
    assert len(dataset_of(log("book"), meta=labelled).items["target"]) == 40


def test_colliding_ids_go_to_the_named_or_the_best_fitting_domain():
    books, films = (pd.DataFrame({"item": range(count), "title": name}) for name, count in (("Book", 50), ("Film", 30)))
    inputs = {"source": {"books": log("", 50)}, "target": log("", 30), "settings": {"item_ids": "separate"}}
    for meta in ([books, films], [{"target": films}, {"books": books}]):
        items = dataset_of(**inputs, meta=meta).items
        assert (set(items["source"]["title"]), set(items["target"]["title"])) == ({"Book"}, {"Film"})
    with pytest.raises(CdrecError, match="Say whose each is"):
        dataset_of(**inputs, meta=[books[:30], films])
    with pytest.raises(CdrecError, match="is no domain"):
        dataset_of(**inputs, meta={"boks": books})


def test_content_alone_can_join_a_source():
    strangers = log("book", users=range(100, 160))
    both = [ITEMS, ITEMS.assign(sku=ITEMS["sku"].str.replace("t", "book"))]
    assert dataset_of(strangers, meta=both).source_sizes == {"source": 30}
    with pytest.raises(CdrecError, match="no shared users"):
        dataset_of(strangers, meta=ITEMS)


def test_tfidf_by_hand_and_without_ids():
    items = pd.DataFrame({"title": ["Red tea B01", "RED pot B02", "tea B03", "thé B04"], "categories": None})
    ((name, weights),) = tfidf_views(items)
    assert name == "words"
    np.testing.assert_allclose(weights.toarray(), [[0.5**0.5, 0.5**0.5], [1, 0], [0, 1], [0, 0]], rtol=1e-6)


def test_a_sentence_model_from_a_folder(tmp_path):
    modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")
    from sentence_transformers import SentenceTransformer
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "0": 1, "1": 2, "2": 3, "3": 4}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    SentenceTransformer(modules=[modules.StaticEmbedding(tokenizer, np.eye(5, dtype=np.float32))]).save(
        str(tmp_path / "model")
    )
    data = cdrec.prepare(
        target=log("t"), meta=ITEMS[["sku", "name"]][1:], encoder=tmp_path / "model", out=tmp_path / "data"
    )
    vectors = data.items().set_index("id")["vector"]
    assert vectors["t0"] is None
    np.testing.assert_allclose(vectors["t6"], [2 / 3, 0, 0, 1 / 3, 0], atol=1e-6)
    with pytest.raises(CdrecError, match="Cannot load the encoder"):
        dataset_of(meta=ITEMS, encoder=str(tmp_path / "data" / "missing"))


@pytest.mark.parametrize(("users", "split"), [(range(40, 60), "cold-user"), (range(20), "random")])
def test_given_validation_rows(users, split, tmp_path):
    cases = log("t", 40, users).groupby("user").tail(2)
    files = {
        "source": log("book"),
        "target": log("t", users=range(40)),
        "target-valid": cases[::2],
        "target-test": cases[1::2],
    }
    for name, rows in files.items():
        rows.to_csv(tmp_path / name, index=False)
    cli("prepare", *(f"--{name}={tmp_path / name}" for name in files), "--out", tmp_path / "data")
    rows = named_rows(Dataset.load(tmp_path / "data"), "target")
    assert sorted(rows[rows["split"] == "valid"][["user", "item"]].to_numpy().tolist()) == sorted(
        cases[::2].to_numpy().tolist()
    )
    assert json.loads((tmp_path / "data" / "manifest.json").read_text())["settings"]["split"] == split


def test_titles_are_the_targets_where_ids_collide():
    source, target = (shop(40, "u", seed, items, item_name=str) for seed, items in ((1, 60), (2, 30)))
    titles = pd.DataFrame({"item": list(map(str, range(60))), "title": [f"Film {n}" for n in range(60)]})
    dataset = prepare(Inputs(source, target, titles=[titles]), PrepareSettings(item_ids="separate"))
    films = dataset.items["target"]
    assert (films["title"] == "Film " + films["id"]).all()
