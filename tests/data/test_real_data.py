"""Known counts of public data. Skipped where the files are absent."""

import pandas as pd
import pytest
from helpers import cli_error, cli_json, named_rows, prepared

from cdrec.data.audit import audit
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.settings import PrepareSettings

COUNTS = {
    "formats/2014/reviews_Digital_Music_5.json.gz": {"rows": 1500, "users": 932, "items": 93},
    "formats/2014/meta_Digital_Music.json.gz": {"rows": 1500, "format": "amazon-2014-metadata"},
    "formats/2014/metadata_strict_json.json.gz": {"format": "amazon-2014-metadata"},
    "formats/2014/ratings_Electronics.header.csv": {
        "rows": 1000,
        "users": 1000,
        "items": 39,
        "first_item": "0132793040",
    },
    "formats/2014/ratings_Electronics.zeros-lost.csv": {
        "rows": 1000,
        "users": 1000,
        "items": 39,
        "first_item": "0132793040",
    },
    "formats/2018/Magazine_Subscriptions_5.json.gz": {"rows": 2375, "users": 348, "items": 157, "duplicates": 73},
    "formats/2018/All_Beauty_5.json.gz": {"rows": 5269, "users": 991, "items": 85, "duplicates": 1177},
    "formats/2018/meta_Magazine_Subscriptions.json.gz": {"rows": 3385, "items": 2320},
    "formats/2018/Magazine_Subscriptions.csv": {"rows": 546, "users": 535, "items": 22},
    "formats/2023/Gift_Cards.jsonl": {"rows": 10, "users": 8, "items": 6},
    "formats/2023/meta_Gift_Cards.jsonl.gz": {"items": 1137, "links": 0},
    "formats/2023/All_Beauty.csv.gz": {"rows": 2535, "users": 253, "items": 356},
    "formats/recbole/Amazon_Beauty.inter": {"rows": 3000, "users": 214, "items": 2148},
}


@pytest.mark.parametrize("file", COUNTS)
def test_samples(real_data, file):
    assert COUNTS[file].items() <= cli_json("inspect", real_data / file).items()


def test_a_cut_off_download(real_data):
    assert "interrupted download" in cli_error("inspect", real_data / "formats/2014/meta_cut_off.json.gz")


def test_too_few_shared_users(real_data, tmp_path):
    source, target = (real_data / f"formats/2018/{name}_5.json.gz" for name in ("Magazine_Subscriptions", "All_Beauty"))
    assert "4 shared users" in cli_error("prepare", "--source", source, "--target", target, "--out", tmp_path / "data")


@pytest.mark.parametrize(
    ("source", "target", "rows", "shared"),
    [
        (
            "amazon-2014/reviews_Beauty_5.json.gz",
            "amazon-2014/reviews_Cell_Phones_and_Accessories_5.json.gz",
            [153_776, 138_681],
            1906,
        ),
        ("sports-phones/sports.tsv.gz", "sports-phones/phones.tsv.gz", [296_337, 194_439], 2856),
        ("food-kitchen/food.tsv.gz", "food-kitchen/kitchen.tsv.gz", [83_663, 89_885], 7144),
    ],
)
def test_pairs(real_data, source, target, rows, shared):
    dataset = prepared(real_data / source, real_data / target, keep_cross_listed=True)
    assert list(dataset.provenance["rows_read"].values()) == rows
    assert audit(dataset)["shared_users"] == shared


def test_cross_listed_asins(real_data):
    facts = audit(prepared(real_data / "sports-phones/sports.tsv.gz", real_data / "sports-phones/phones.tsv.gz"))
    assert (facts["cross_listed_items"], facts["cross_listed_rows"]) == (23, 148)


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("sport_cloth", 0.184),
        ("cloth_sport", 0.168),
        ("phone_electronic", 0.114),
        ("electronic_phone", 0.058),
        ("sport_phone", 0.011),
        ("phone_sport", 0.007),
    ],
)
def test_the_standard_benchmark_leaks_and_the_default_does_not(real_data, target, leak):
    folders = ["_".join(target.split("_")[::-1]), target]
    inputs = Inputs(
        *(real_data / "benchmark" / folder / file for file in ("train.txt", "test.txt") for folder in folders)
    )
    assert audit(prepare(inputs, PrepareSettings(keep_cross_listed=True)))["leaked_test_fraction"] == pytest.approx(
        leak, abs=0.008
    )
    assert audit(prepare(inputs))["leaked_test_fraction"] < min(0.007, leak / 2)


def test_no_review_of_2018_stands_twice(real_data):
    file = real_data / "formats/2018/All_Beauty_5.json.gz"
    raw = pd.read_json(file, lines=True, dtype=False).rename(
        columns={"reviewerID": "user", "asin": "item", "unixReviewTime": "time"}
    )
    source = raw[["user"]].assign(item="other")
    dataset = prepared(source, file)
    kept = named_rows(dataset, "target").merge(raw.astype({"time": float}).drop_duplicates(["user", "item", "time"]))
    assert not kept.duplicated(["user", "time", "reviewText", "summary"]).any()
    assert audit(dataset)["review_copies_removed"] > len(raw) / 2
    assert audit(prepared(source, file, keep_review_copies=True))["held_out_with_training_copy"] > 500
