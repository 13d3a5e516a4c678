"""Bad input gets a message that names the file and the cause, and leaves nothing behind."""

import errno
import gzip
import json
import lzma

import pandas as pd
import pytest
from helpers import cli, cli_error, cli_json

from cdrec.data.readers import delimited
from cdrec.data.readers.files import MAX_LINE_BYTES

ROWS = [
    (f"u{user}", f"t{user * 3 % 7 + step}", 1400000000 + 9 * step + user) for user in range(20) for step in range(4)
]
TABLE = "user,item,time\n" + "".join(f"{user},{item},{time}\n" for user, item, time in ROWS)
REVIEWS = "".join(
    json.dumps({"reviewerID": user, "asin": item, "unixReviewTime": time}) + "\n" for user, item, time in ROWS
)
METADATA = "".join(repr({"asin": f"t{item}", "title": "T", "categories": [["C"]]}) + "\n" for item in range(10))


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "source.csv").write_text("user,item,time\n" + "".join(f"u{user},s{user},5\n" for user in range(20)))

    def arguments(target=TABLE, meta=None):
        for name, content in (("target", target), ("meta", meta or "")):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [
            "prepare",
            "--source",
            "source.csv",
            "--target",
            "target",
            "--out",
            "out",
            *(["--meta", "meta"] if meta else []),
        ]

    return arguments


def nothing_left(folder):
    return {path.name for path in folder.iterdir()} == {"source.csv", "target", "meta"}


BAD_TARGETS = {
    "cut-off reviews": (gzip.compress(REVIEWS.encode())[:-30], "cut off"),
    "cut-off table": (gzip.compress((TABLE * 1000).encode())[:-30], "cut off"),
    "cut-off parquet": (pd.DataFrame(ROWS).to_parquet()[:-30], "cut-off"),
    "error page": ("\n<!DOCTYPE html><html>404</html>", "HTML page"),
    "compressed error page": (gzip.compress(b"<html>Forbidden</html>"), "HTML page"),
    "empty": ("\n", "is empty"),
    "header only": ("user,item\n", "has no rows"),
    "spreadsheet": (b"PK\x03\x04....", "zip data is cut off"),
    "old spreadsheet": (b"\xd0\xcf\x11\xe0....", "Save it as xlsx or CSV"),
    "cut-off xz": (lzma.compress(TABLE.encode())[:-30], "cut off"),
    "cut-off feather": (b"ARROW1\0\0....", "cut-off"),
    "binary": (bytes(range(256)) * 9, "is neither text"),
    "late latin-1": ((TABLE + "u1,t1,5\n" * 600_000 + "José,t1,5,5\n").encode("latin-1"), "--encoding cp1252"),
    "metadata": (METADATA, "is product metadata"),
    "json array": (json.dumps([[1, 2], [3, 4]]), "not one array of records"),
    "cut-off array": (json.dumps([{"user": 1, "item": 2}])[:-2], "is cut off"),
    "deep array": ("[" * 10**6, "nested too deeply"),
    "one column": ("just\nwords\n", "at least two columns"),
    "unknown header": (TABLE.replace("user,item", "wer,was"), "no user column among: wer, was, time"),
    "doubled column": (TABLE.replace("time", "Item"), "two columns named"),
    "open quote": (TABLE.replace("\n", ",fine\n").replace("fine\nu3", '"odd\nu3', 1), "line 13: a quote opens"),
    "open quote to the end": (
        "time,user,item,text\n" + '2020-01-01 10:00,u1,t1,"odd\n' + "2020-01-01 10:00,u2,t2,ok\n" * 3,
        "line 2: a quote opens",
    ),
    "rows above the header": ("u1,t1,5\n" * 9 + TABLE, "line 10: a header below rows"),
    "tar": (gzip.compress(bytes(257) + b"ustar"), "tar archive"),
    "rounded ids": (TABLE + "u1,1.23457E+11,5\n", "spreadsheet has rounded"),
    "ambiguous dates": ("user,item,date\nu1,t1,01/02/2024\n", "'01/02/2024'. Give --date-format"),
    "long review": (REVIEWS + '{"asin": "' + "x" * 2 * MAX_LINE_BYTES, "line 81: longer than"),
    "long row": (TABLE + "u1," + "x" * 2 * MAX_LINE_BYTES + ",5\n", "a line is longer than"),
    "deep review": (
        REVIEWS + '{"reviewerID": "u", "asin": "t", "a": ' + "[" * 10**5 + "]" * 10**5 + "}\n",
        "line 81: nested",
    ),
}


@pytest.mark.parametrize("case", BAD_TARGETS)
def test_bad_files(case, prepare, tmp_path):
    content, cause = BAD_TARGETS[case]
    message = cli_error(*prepare(content))
    assert message.startswith("Error: target") and cause in message
    assert nothing_left(tmp_path)


@pytest.mark.parametrize(
    ("whole", "broken", "cause"),
    [
        (TABLE, "u1,t1", "2 fields where the others have 3"),
        (TABLE, "u1,,5", "no item"),
        (TABLE, ",,5", "no user"),
        (TABLE, "u1,t1,10:30:00", "cannot read the time '10:30:00'"),
        (REVIEWS, '{"user": "u1", "item": "t1"}', "no user"),
        (TABLE, "u1,t1,yesterday", "cannot read the time 'yesterday'"),
        (REVIEWS, '{"reviewerID": "u1", "asi', "not a valid record"),
        (REVIEWS, '{"reviewerID": "u1"}', "no item"),
        (REVIEWS, '{"reviewerID": "u1", "asin": ["t1"]}', "a list or an object"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_line_is_named_or_skipped_and_counted(whole, broken, cause, prepare, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 256)
    lines = whole.splitlines()
    arguments = prepare("\n".join([*lines[:5], "", "  ", *lines[5:47], broken, *lines[47:]]))
    message = cli_error(*arguments)
    assert f"target, line 50: {cause}" in message and "--skip-broken skips such lines, which loses 1 of 81" in message
    assert nothing_left(tmp_path)
    assert "removed: broken lines" in cli(*arguments, "--skip-broken")
    assert cli_json("audit", "out")["target"]["interactions"] == len(ROWS)
    assert json.loads((tmp_path / "out/manifest.json").read_text())["steps"][0] == {
        "step": "broken lines",
        "source": 0,
        "target": 1,
    }


@pytest.mark.parametrize(
    ("meta", "cause"),
    [
        (REVIEWS, "is not Amazon product metadata"),
        (METADATA.replace("'t", "'z").replace("zitle", "title"), "another category"),
        (METADATA + "{'asin': 't1', 'title': open('executed', 'w')}\n", "line 11: not a valid record"),
        (METADATA + "{'asin': 'unwanted', 'tit", "line 11: not a valid record"),
        (METADATA + "{'asin': 'unwanted', 'a': " + "[" * 10**5 + "]" * 10**5 + "}\n", "line 11: nested"),
    ],
    ids=["reviews", "another category", "code", "cut off", "deep"],
)
def test_bad_metadata(meta, cause, prepare, tmp_path):
    message = cli_error(*prepare(meta=meta))
    assert message.startswith("Error: meta") and cause in message
    assert nothing_left(tmp_path)


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (TABLE.replace("\nu", "\nv"), [], "no shared users"),
        ("\n".join(TABLE.splitlines()[:17]), [], "4 shared users"),
        (TABLE, ["--min-item", 99], "rows are left after removing items with fewer than 99 rows"),
        (TABLE, ["--min-rating", 4], "no rating column"),
        (TABLE, ["--user-column", "usr"], "no column 'usr'"),
        (TABLE, ["--source", "target"], "both source and target"),
        (TABLE, ["--target", "source.csv"], "--target is given 2 times"),
        (TABLE, ["--target-domain", "a", "--target-domain=b"], "--target-domain is given 2 times"),
        (TABLE, ["--keep-cross-listed", "--remove-cross-listed"], "not both"),
        (TABLE, ["--goal", "purchase"], "--goal needs a column of event kinds"),
        (TABLE, ["--encoding", "klingon"], "no text encoding 'klingon'"),
        (TABLE, ["--links", "absent.tsv"], "absent.tsv does not exist"),
        (TABLE, ["--seed", -1], "seed must be"),
        (TABLE, ["--split", "temporal", "--time-column", "none"], "needs times"),
        (TABLE + "u1,t99,\n", ["--split", "leave-one-out"], "1 target rows have no time"),
        (
            "user,item,time\n" + "".join(f"{user},{item},7\n" for user, item, _ in ROWS),
            ["--split", "temporal"],
            "three different times",
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_impossible_requests(target, options, cause, prepare, tmp_path):
    assert cause in cli_error(*prepare(target), *options)
    assert nothing_left(tmp_path)


def test_one_file_cannot_be_both_domains(prepare):
    assert "both source and target" in cli_error(*(each.replace("source.csv", "target") for each in prepare()))


def test_skipping_is_not_advised_where_it_would_lose_much(prepare):
    message = cli_error(*prepare(TABLE + "u1,t1\n" * 20))
    assert "line 82: 2 fields" in message and "20 of 100 rows are broken" in message and "--skip" not in message


def test_an_existing_folder_is_left_alone(prepare, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/mine.txt").write_text("mine")
    assert "already exists" in cli_error(*prepare())
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["mine.txt"]


def test_an_empty_folder_is_filled_in_place(prepare, tmp_path):
    (tmp_path / "out").mkdir()
    folder = (tmp_path / "out").stat().st_ino
    cli(*prepare())
    assert cli_json("audit", "out")["shared_users"] == 20 and (tmp_path / "out").stat().st_ino == folder


def test_a_full_disk_leaves_no_partial_dataset(prepare, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("cdrec.data.dataset.write_json", fail)  # the last file, after the tables
    assert "Cannot write out: No space left on device" in cli_error(*prepare())
    assert nothing_left(tmp_path)
