"""One table, in every container, layout and encoding."""

import bz2
import gzip
import io
import json
import lzma
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import cli, cli_error, cli_json, prepared
from hypothesis import given, settings
from hypothesis import strategies as st

import cdrec
from cdrec.data.readers import archives, records, sheets


def events(seed, prefix="Café ’n"):  # noqa: RUF001
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": random.integers(1000, 1015, 90),
            "item": [f"{prefix} {number}" for number in random.integers(0, 40, 90)],
            "time": pd.to_datetime(1_600_000_020 + 60 * random.integers(0, 200_000, 90), unit="s"),
        }
    )


LOG = events(0)
CSV = LOG.to_csv(index=False)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def saved(write):
    write(content := io.BytesIO())
    return content.getvalue()


def workbook(**frames):
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
        for name, frame in frames.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


def double_colons(frame):
    return "".join("::".join(map(str, row)) + "\n" for row in [frame.columns, *frame.fillna("").to_numpy(object)])


TEXTS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "with an index": lambda frame: frame.to_csv(sep=";", lineterminator="\r\n"),
    "tsv": lambda frame: frame.to_csv(index=False, sep="\t", na_rep=r"\N"),
    "double colons": lambda frame: double_colons(frame.astype(object)),
    "json lines": lambda frame: frame.to_json(orient="records", lines=True, date_format="iso", force_ascii=False),
    "json array": lambda frame: frame.to_json(orient="records", date_format="iso", force_ascii=False, indent=1),
    "json under a key": lambda frame: f'{{"rows": {frame.to_json(orient="records", date_format="iso")}}}',
}
BINARIES = {
    "parquet": lambda frame: frame.to_parquet(),
    "feather": lambda frame: saved(frame.to_feather),
    "xlsx": lambda frame: saved(lambda file: frame.to_excel(file, startrow=2, startcol=1, engine="openpyxl")),
}
PACKINGS = {
    "zip": lambda data: zipped({"export/log": data, "__MACOSX/._log": b"\0", "README.txt": "A, b"}),
    "none": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}
TIMES = {
    "typed": lambda time: time,
    "seconds": lambda time: time.dt.as_unit("s").astype("int64"),
    "milliseconds": lambda time: time.dt.as_unit("ms").astype("int64"),
    "weekday": lambda time: time.dt.strftime("%a %d/%m/%Y %H:%M"),
    "American": lambda time: time.dt.strftime("%m/%d/%Y %I:%M %p"),
    "zone": lambda time: (time - pd.Timedelta(hours=5)).dt.strftime("%Y-%m-%d %H:%M GMT-5"),
}


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    form=st.sampled_from([*TEXTS, *BINARIES]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    packing=st.sampled_from(list(PACKINGS)),
    times=st.sampled_from(list(TIMES)),
    names=st.sampled_from(
        [["user", "item", "time"], ["CustomerID", "StockCode", "InvoiceDate"], ["uid", "ISBN", "t_dat"]]
    ),
    order=st.permutations(range(3)),
    guests=st.booleans(),
)
def test_any_form_gives_the_same_fingerprint(
    seed, form, encoding, packing, times, names, order, guests, tmp_path_factory
):
    source = events(seed + 1, "s")
    target = events(seed)
    table = pd.concat([target, target[:5].assign(user=np.nan)]) if guests else target
    table = table.assign(time=TIMES[times](table["time"])).set_axis(names, axis=1).iloc[:, order]
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    if form in TEXTS:
        content = PACKINGS[packing](TEXTS[form](table).encode(encoding))
    else:
        content = PACKINGS["zip" if packing == "zip" else "none"](BINARIES[form](table))
    (file := tmp_path_factory.mktemp("form") / "log").write_bytes(content)
    assert prepared(source, file, "auto").fingerprint == prepared(source, target, "auto").fingerprint


@pytest.mark.parametrize("partitioning", [None, ["event"]])
def test_a_folder_of_parts(partitioning, tmp_path):
    for part in (LOG[:50], LOG[50:]):
        pyarrow.parquet.write_to_dataset(pa.table(part.assign(event="buy")), tmp_path / "log", partitioning)
    (tmp_path / "log/_SUCCESS").touch()
    (tmp_path / "log/.part-0.crc").write_text("checksum")
    assert cli_json("inspect", tmp_path / "log")["kinds"] == {"buy": 90}
    assert prepared(events(1, "s"), tmp_path / "log").fingerprint == prepared(events(1, "s"), LOG).fingerprint
    LOG[["user", "item"]].to_parquet(tmp_path / "log/other.parquet")
    assert "different columns" in cli_error("inspect", tmp_path / "log")


@pytest.mark.parametrize(
    ("content", "part"),
    [
        (zipped({"ml/books.csv": LOG[:9].to_csv(), "ml/films.csv": CSV}), "films.csv"),
        (workbook(books=LOG[:9], films=LOG), "Films"),
    ],
    ids=["zip", "xlsx"],
)
def test_one_of_several_tables_is_named_by_its_path(content, part, tmp_path):
    (tmp_path / "all").write_bytes(content)
    message = cli_error("inspect", tmp_path / "all")
    assert "books" in message and "films" in message and "Name one of them" in message
    assert cli_json("inspect", tmp_path / "all" / part)["rows"] == 90
    assert "Name one of them" in cli_error("inspect", tmp_path / "all" / "music")


def test_the_sheet_with_the_events_is_found(tmp_path):
    notes = pd.DataFrame({"made by": ["us"], "on": ["Monday"]})
    (tmp_path / "book").write_bytes(workbook(notes=notes, empty=pd.DataFrame(), orders=LOG))
    assert cli_json("inspect", tmp_path / "book")["rows"] == 90


def test_a_sheet_has_rounded_long_numbers(tmp_path):
    (tmp_path / "book").write_bytes(workbook(orders=LOG.assign(user=LOG["user"] + 10**17)))
    assert "has rounded its ids" in cli_error("inspect", tmp_path / "book")


def far_corner():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    return saved(book.save)


ROWS = b"user,item\n" + b"1,2\n" * 2_000_000


@pytest.mark.parametrize(
    "pack",
    [
        lambda: zipped({"log": ROWS}),
        lambda: gzip.compress(ROWS),
        lambda: lzma.compress(ROWS, preset=0),
        lambda: zipped({"xl/workbook.xml": "", "xl/worksheets/sheet1.xml": ROWS}),
        far_corner,
    ],
    ids=["zip", "gzip", "xz", "xlsx", "far corner"],
)
def test_what_unpacks_beyond_the_limit_is_refused(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    (tmp_path / "log").write_bytes(pack())
    assert "limit" in cli_error("inspect", tmp_path / "log")


@pytest.mark.parametrize("form", ["json array", "xlsx"])
def test_what_is_held_whole_has_a_limit(form, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_DOCUMENT_BYTES", 3000)
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 3000)
    (tmp_path / "log").write_bytes(
        BINARIES[form](LOG) if form in BINARIES else gzip.compress(TEXTS[form](LOG).encode())
    )
    assert "the limit of" in cli_error("inspect", tmp_path / "log")


def test_an_encoding_can_be_named(tmp_path):
    (tmp_path / "log").write_bytes("user,item\nu1,Чай\n".encode("cp1251"))
    facts = cli_json("inspect", tmp_path / "log", "--encoding", "Windows-1251")
    assert (facts["first_item"], facts["encoding"]) == ("Чай", "cp1251")


def test_utf_8_that_shows_late_is_utf_8(tmp_path):
    (tmp_path / "log").write_text("user,item\n" + "NULL,tea\n" * 600_000 + "u1,Café\n", encoding="utf-8")
    assert cli_json("inspect", tmp_path / "log")["first_item"] == "Café"


@pytest.mark.parametrize("null", ["", "NULL", r"\N", "NaN", "nan", "None", "NA", "#N/A", "guest"])
@pytest.mark.parametrize("spell", [str, "{}.0".format])
def test_rows_without_a_user_are_counted_and_left_out(null, spell, tmp_path):
    pd.concat([LOG[:40].assign(user=null), LOG.assign(user=LOG["user"].map(spell))]).to_csv(tmp_path / "log")
    facts = cli_json("inspect", tmp_path / "log")
    assert (facts["rows"], facts["users"], facts["first_user"]) == (90, 15, str(LOG["user"][0]))
    assert facts["left_out"] == {"rows without a user": 40}


UUID = uuid.UUID(int=2**100 + 5)


@pytest.mark.parametrize(
    ("column", "meant"),
    [
        (pa.array([Decimal(1002)], pa.decimal128(38, 10)), "1002"),
        (pa.array([UUID.bytes], pa.uuid()), str(UUID)),
        (pa.array([UUID.bytes], pa.binary(16)), str(UUID)),
        (pa.array([2**63 + 1], pa.uint64()), str(2**63 + 1)),
    ],
)
def test_typed_ids(column, meant, tmp_path):
    pyarrow.parquet.write_table(pa.table({"user": column, "item": ["a"]}), tmp_path / "log")
    assert cli_json("inspect", tmp_path / "log")["first_user"] == meant


def test_ids_that_a_float32_cannot_hold_are_refused(tmp_path):
    LOG.assign(user=(LOG["user"] + 10**8).astype("float32")).to_parquet(tmp_path / "log")
    assert "too large to be exact" in cli_error("inspect", tmp_path / "log")


@pytest.mark.parametrize("frame", ["{}\n{}\n{}", "[{},{},{}]"])
@pytest.mark.parametrize("base", [2**53, 10**18, 10**24])
def test_long_json_numbers_keep_every_digit(frame, base, tmp_path):
    users = f"{base + 1}.0", f'"{base + 2}"' if base == 2**53 else base + 2, base + 1
    (tmp_path / "log").write_text(frame.format(*(f'{{"user": {user}, "item": 1}}' for user in users)))
    facts = cli_json("inspect", tmp_path / "log")
    assert (facts["first_user"], facts["users"]) == (str(base + 1), 2)


def test_zeros_that_one_file_has_lost_are_put_back(caplog):
    source = events(1, "s").assign(user=lambda rows: (rows["user"] - 10).map("{:04}".format))
    dataset = prepared(source, LOG.assign(user=LOG["user"] - 10))
    assert set(dataset.user_ids) == set(source["user"]) and "leading zeros" in caplog.text


def test_other_ids_that_differ_in_zeros_are_pointed_out(caplog):
    dataset = prepared(events(1, "s").astype({"user": str}).replace({"user": {"1003": "01003"}}), LOG)
    assert {"01003", "1003"} <= set(dataset.user_ids) and "as 01003 and 1003 do" in caplog.text


@pytest.mark.parametrize("option", ["meta", "titles"])
@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genres\n1,"Été: a, b (1990)",Drama|War\n2,Two (1991),Drama\n',
        "1::Été: a, b (1990)::Drama|War\n2::Two (1991)::Drama\n",
        "1|Été: a, b (1990)|01-Jan-1990||0|1\n2|Two (1991)|01-Jan-1991||1|0\n",
        "item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\tÉté: a, b (1990)\tDrama War\n2\tTwo (1991)\tDrama\n",
    ],
)
def test_title_files(option, text, tmp_path):
    (tmp_path / "titles").write_bytes(text.encode("latin-1"))
    target = LOG.assign(item=np.arange(90) % 11)
    data = cdrec.prepare(events(1, "s"), target, out=tmp_path / "data", **{option: tmp_path / "titles"})
    assert data.items().query("title != ''").set_index("id")["title"].to_dict() == {
        "1": "Été: a, b (1990)",
        "2": "Two (1991)",
    }


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("var aPageStart = (new Date()).getTime();\nvar ue_t0=ue_t0||+new Date();", ""),
        ('<span class="a-size-medium">Tea</span>', "Tea"),
        ("Let x = 5: JavaScript <for> Kids", "Let x = 5: JavaScript <for> Kids"),
    ],
)
def test_page_code_is_no_title(written, meant, tmp_path):
    (tmp_path / "meta").write_text(json.dumps({"asin": LOG["item"][0], "title": written, "also_buy": [LOG["item"][1]]}))
    data = cdrec.prepare(events(1, "s"), LOG, meta=tmp_path / "meta", out=tmp_path / "data")
    assert data.items().set_index("id")["title"][LOG["item"][0]] == meant and data.audit()["links"] == 1


def test_a_least_rating_applies_where_there_are_ratings(tmp_path):
    source = events(1, "s").drop_duplicates(["user", "item"])
    target = LOG.drop_duplicates(["user", "item"])
    data = cdrec.prepare(source, target.assign(stars=target.index % 5 + 1), min_rating=4, out=tmp_path / "data")
    assert (len(data.events("source")), len(data.events())) == (len(source), (target.index % 5 > 2).sum())


def test_prepare_says_what_it_read(tmp_path):
    events(1, "s").to_csv(tmp_path / "source")
    LOG.set_axis(["CustomerID", "ISBN", "bought"], axis=1).to_csv(tmp_path / "target")
    shown = cli("prepare", "--source", tmp_path / "source", "--target", tmp_path / "target", "--out", tmp_path / "data")
    lines = [line.split() for line in shown.splitlines()]
    assert ["item", "column", "item", "ISBN"] in lines and ["time", "column", "time", "bought"] in lines
    assert f"{LOG['time'].max():%Y-%m-%dT%H:%M:%SZ}" in shown
