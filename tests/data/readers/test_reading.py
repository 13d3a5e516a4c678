"""The same three events, as people really save them."""

import bz2
import gzip
import json
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from helpers import cli_json

from cdrec.data.readers import files
from cdrec.data.readers.events import ReadSettings, read_events
from cdrec.data.readers.products import read_links, read_metadata
from cdrec.data.readers.values import text_fingerprints

EVENTS = [
    ("A1AAAAAAAAAAA", "B00000000X", 4.5, 1402704000),
    ("A2BBBBBBBBBBB", "0123456789", 1.0, 1402790400),
    ("A1AAAAAAAAAAA", "B00000000Y", 5.0, 1391299200),
]
FRAME = pd.DataFrame(EVENTS, columns=["user", "item", "rating", "time"])
DATES = pd.to_datetime(FRAME["time"], unit="s")


def csv(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def dated(spelling):
    return csv(FRAME.assign(time=DATES.dt.strftime(spelling)))


def jsonl(*keys, frame=FRAME, **extra):
    return "".join(json.dumps(dict(zip(keys, row, strict=True)) | extra) + "\n" for row in frame.to_numpy().tolist())


REVIEWS_2014 = jsonl("reviewerID", "asin", "overall", "unixReviewTime", reviewTime="06 14, 2014", helpful=[0, 1])
VARIANTS = {
    "csv": csv(),
    "tsv": csv(sep="\t"),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "bars": csv(sep="|"),
    "spaces": csv(sep=" "),
    "aligned": FRAME.to_string(index=False),
    "double colons": csv(header=False).replace(",", "::"),
    "crlf and a byte-order mark": "\ufeff" + csv(lineterminator="\r\n"),
    "cr": csv(lineterminator="\r"),
    "all quoted": csv(quoting=1),
    "padded": csv().replace(",", " , "),
    "no last newline": csv().strip(),
    "empty rows": csv().replace("\n", "\n\n,,,\n  \n"),
    "a title": "User item export\nMade on 2024-01-02,,,\n\n" + csv(),
    "a repeated header": csv(FRAME[:1]) + csv(FRAME[1:]),
    "other names": csv(FRAME.set_axis(["Customer ID", "PRODUCT_ID", "Stars", "TimeStamp"], axis=1)),
    "other columns": FRAME[["time", "item", "rating", "user"]]
    .assign(note='Fine, "really"\nand so on, and on\nred,blue\nend')
    .to_csv(),
    "recbole": csv(
        FRAME.set_axis(["user_id:token", "item_id:token", "rating:float", "timestamp:float"], axis=1), sep="\t"
    ),
    "2014 ratings": csv(header=False),
    "2014 ratings under a title": "Ratings\n" + csv(header=False, sep=";", decimal=","),
    "2018 ratings": csv(FRAME[["item", "user", "rating", "time"]], header=False),
    "2018 ratings without zeros": csv(FRAME[["item", "user", "rating", "time"]], header=False).replace("0123", "123"),
    "time before rating": csv(FRAME[["user", "item", "time", "rating"]], header=False),
    "a date and a time of day": csv(FRAME.assign(date=DATES.dt.strftime("%d/%m/%Y"), time="00:00:00")),
    "a date beside a timestamp": csv(FRAME.assign(date="June")),
    "numbered columns": csv(FRAME.set_axis(range(4), axis=1)),
    "bars inside values": csv(FRAME.assign(genres="Action|Comedy"), header=False),
    "milliseconds": csv(FRAME.assign(time=FRAME["time"] * 1000)),
    "nanoseconds": csv(FRAME.assign(time=FRAME["time"] * 10**9)),
    "grouped digits": csv(FRAME.assign(time=FRAME["time"].map("{:,}".format))),
    "spreadsheet days": csv(FRAME.assign(time=FRAME["time"] // 86400 + 25569)),
    **{
        spelling: dated(spelling)
        for spelling in ("%Y-%m-%d", "%Y%m%d", "%Y%m%d%H%M%S", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M")
    },
    **{spelling: dated(spelling) for spelling in ("%Y-%m-%dT02:00:00+02:00", "%d %b %Y", "%B %d, %Y", "%m %d, %Y")},
    "2014 reviews": REVIEWS_2014,
    "reviews with blank lines": "\ufeff" + REVIEWS_2014.replace("\n", "\r\n \t \r\n").strip(),
    "reviews whose types vary": REVIEWS_2014.replace("1.0", '"1"').replace('"0123456789"', "123456789"),
    "reviews as Python literals": REVIEWS_2014.replace('"', "'"),
    "2023 reviews": jsonl(
        "user_id",
        "parent_asin",
        "rating",
        "timestamp",
        frame=FRAME.assign(time=FRAME["time"] * 1000),
        asin="B0VARIANT1",
    ),
}


def read(source, **settings):
    rows = read_events(source, ReadSettings(**settings), ("rating",), ("time",)).rows
    return list(rows[FRAME.columns].itertuples(index=False, name=None))


@pytest.mark.parametrize("variant", VARIANTS)
def test_text_variants(variant, tmp_path):
    (tmp_path / "events").write_bytes(VARIANTS[variant].encode())
    assert read(tmp_path / "events") == EVENTS


@pytest.mark.parametrize("variant", ["csv", "2014 reviews"])
@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("misnamed.csv", gzip.compress),
        ("plain.gz", bytes),
        ("events.bz2", bz2.compress),
        ("events.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("two-members.gz", lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:])),
    ],
)
def test_compression_is_recognised_by_content(variant, name, pack, tmp_path):
    (tmp_path / name).write_bytes(pack(VARIANTS[variant].encode()))
    assert read(tmp_path / name) == EVENTS


@pytest.mark.parametrize(
    "time",
    [
        FRAME["time"],
        DATES,
        DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DATES.dt.date,
        DATES.astype(str),
    ],
)
def test_frames_and_parquet(time, tmp_path):
    frame = FRAME.assign(time=time, user=FRAME["user"].astype("category"))
    frame.to_parquet(tmp_path / "events")
    assert read(frame) == read(frame.set_index("user")) == read(tmp_path / "events") == EVENTS


def test_periods():
    assert read(FRAME.assign(time=DATES.dt.to_period("D"))) == EVENTS


def test_lines_that_straddle_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 37)
    (tmp_path / "events").write_text(REVIEWS_2014)
    assert read(tmp_path / "events") == EVENTS


def test_columns_and_date_spellings_can_be_named(tmp_path):
    (tmp_path / "named").write_text(dated("%j of %Y").replace("user,item,rating,time", "wer,was,note,wann"))
    assert (
        read(
            tmp_path / "named",
            columns={"user": "wer", "item": "isbn,WAS", "rating": "3", "time": "wann"},
            date_format="%j of %Y",
        )
        == EVENTS
    )
    (tmp_path / "numbered").write_text(csv(FRAME[["time", "rating", "item", "user"]], header=False))
    assert read(tmp_path / "numbered", columns={"user": "4", "item": "3", "rating": "2", "time": "1"}) == EVENTS


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["007", "7", "Nan"], ["007", "7", "Nan"]),
        (["DE", "NA", "FR"], ["DE", "NA", "FR"]),
        (["1e+05", "1.002000000000000000e+03", "7"], ["100000", "1002", "7"]),
        (["7.0", "85123A"], ["7", "85123A"]),
        (["1.0", "1.5", "1"], ["1.0", "1.5", "1"]),
        (["\N{FULLWIDTH DIGIT SEVEN}", "8"], ["7", "8"]),
        (["12e3", "12000"], ["12e3", "12000"]),
        (["7.000", "1200.000"], ["7", "1200"]),
        ([Decimal("7.00"), Decimal("0.0000000000")], ["7", "0"]),
        (["7.0", "1200.0"], ["7", "1200"]),
        ([7.0, 1200.0], ["7", "1200"]),
        (["7", "1,200"], ["7", "1200"]),
        ([2**60 + 1, 5], [str(2**60 + 1), "5"]),
    ],
)
def test_ids_stay_what_they_were(written, meant, tmp_path):
    frame = pd.DataFrame({"user": written, "item": written})
    frame.to_csv(tmp_path / "events", index=False)
    for source in (frame, tmp_path / "events"):
        assert read_events(source, ReadSettings()).rows["item"].tolist() == meant


def test_text_fingerprints_depend_on_the_text_alone():
    texts = ["", None, "a", "b", "great", "great!", "x" * 40 + "y" + "x" * 20, "x" * 61, "a", "great"]
    prints = text_fingerprints(pa.array(texts)).tolist()
    assert prints[:2] == [0, 0] and len(set(prints)) == 7
    assert text_fingerprints(pa.array(texts)[4:]).tolist() == prints[4:]


@pytest.mark.parametrize(
    ("edition", "product"),
    [
        (
            "2014",
            repr(
                {
                    "asin": "B1",
                    "title": "Tea &amp; cake",
                    "categories": [["Food", "Tea"], ["Food"]],
                    "related": {"also_bought": ["B2", "B9"]},
                }
            ),
        ),
        (
            "2018",
            json.dumps(
                {
                    "category": ["Food", "Tea"],
                    "title": "Tea &amp; cake",
                    "also_buy": ["B2", "B9"],
                    "also_view": "",
                    "asin": "B1",
                }
            ),
        ),
        (
            "2023",
            json.dumps(
                {"title": "Tea & cake", "categories": ["Food", "Tea"], "parent_asin": "B1", "bought_together": None}
            ),
        ),
    ],
)
def test_metadata_of_each_edition(edition, product, tmp_path):
    (tmp_path / "meta").write_text("\n".join([product, product.replace("B1", "B3"), product]))
    products = read_metadata(tmp_path / "meta", {"B1", "B2"})
    assert products.details[["title", "categories"]].to_dict("index") == {
        "B1": {"title": "Tea & cake", "categories": ["Food", "Tea"]}
    }
    assert products.links.to_numpy().tolist() == ([] if edition == "2023" else [["B1", "also_bought", "B2"]])
    facts = cli_json("inspect", tmp_path / "meta")
    assert (facts["format"], facts["rows"], facts["items"]) == (f"amazon-{edition}-metadata", 3, 2)
    assert facts["links"] == (0 if edition == "2023" else 4)


@pytest.mark.parametrize(
    "fields",
    [
        {"asin": "B1", "description": "Hot and strong", "brand": "Leaf"},
        {"asin": "B1", "feature": ["Hot"], "description": ["<b>and</b>", "strong"], "brand": "Leaf", "rank": "3"},
        {"parent_asin": "B1", "features": ["Hot and"], "description": ["strong"], "store": "Leaf"},
    ],
)
def test_metadata_gives_text_and_brand(fields, tmp_path):
    (tmp_path / "meta").write_text(json.dumps({"title": "Tea"} | fields))
    details = read_metadata(tmp_path / "meta").details.loc["B1"]
    assert (details["text"], details["attributes"]) == ("Hot and strong", ["brand=Leaf"])


@pytest.mark.parametrize(
    "text",
    [
        "item\trelation\trelated_item\ni1\talso_buy\ti2\n",
        "Type;From;To\nAlso bought;i1;i2\n",
        "i1,also_bought,i2\n",
        "i1,i2,also_bought\n",
    ],
)
def test_link_tables(text, tmp_path):
    (tmp_path / "links").write_text(text)
    assert read_links(tmp_path / "links").links.to_numpy().tolist() == [["i1", "also_bought", "i2"]]


def test_inspect_counts(tmp_path):
    (tmp_path / "events").write_text(VARIANTS["2018 ratings"] * 2)
    expected = {"format": "amazon-2018-ratings", "rows": 6, "users": 2, "items": 3, "duplicates": 3, "links": 0}
    assert expected.items() <= cli_json("inspect", tmp_path / "events").items()
    (tmp_path / "links").write_text("item,related_item\na,b\na,c\n")
    assert {"format": "links", "links": 2}.items() <= cli_json("inspect", tmp_path / "links").items()
