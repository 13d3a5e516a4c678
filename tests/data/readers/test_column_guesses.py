"""Times by their content, and files without a header: a guess is right, or it is a question."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_error, cli_json

from cdrec.data.readers.events import ReadSettings, read_events
from cdrec.errors import CdrecError

TIMES = pd.Series(pd.date_range("2022-12-20 04:36", periods=40, freq="1459min"))
SECONDS = TIMES.dt.as_unit("s").astype("int64")
LOG = pd.DataFrame({"user": np.arange(40) % 7 + 1, "item": np.arange(40) % 13 + 501})


def spelt(spelling, hours=0):
    return (TIMES + pd.Timedelta(hours=hours)).dt.strftime(spelling)


@pytest.fixture
def times_of(tmp_path):
    def read(chosen=None, date_format=None, **columns):
        LOG.assign(**columns).to_csv(tmp_path / "log", index=False)
        settings = ReadSettings({"time": chosen} if chosen else {}, date_format)
        rows = read_events(tmp_path / "log", settings, optional=("time",)).rows
        return rows["time"].round().tolist() if "time" in rows else None

    return read


@pytest.mark.parametrize("name", ["time", "Wann"])
@pytest.mark.parametrize(
    ("spelling", "hours"),
    [
        ("%a %d/%m/%Y %H:%M", 0),
        ("%A, %m/%d/%Y %I:%M %p", 0),
        ("Fr. %d.%m.%Y, %H:%M", 0),
        ("%H:%M %d/%m/%Y", 0),
        ("%y-%m-%d %H:%M", 0),
        ("%y/%m/%d %H:%M", 0),
        ("%d-%m-%y %H:%M", 0),
        ("%m/%d/%y %H:%M", 0),
        ("%d-%b-%y %H:%M", 0),
        ("%Y年%m月%d日 %H:%M", 0),
        ("%Y%m%d%H%M", 0),
        ("%Y%m%dT%H%M%SZ", 0),
        ("%Y-%m-%d %H:%M:%S UTC", 0),
        ("%Y-%m-%d %H:%M GMT+2", 2),
        ("%Y-%m-%d %H:%M:%S UTC-10", -10),
        ("%d/%m/%Y %H:%M GMT+5:30", 5.5),
        ("%Y-%m-%d %H:%M:%S UTC+05:30", 5.5),
        ("%b %d, %Y %I:%M:%S %p PST", -8),
        ("%d.%m.%Y %H:%M CET", 1),
        ("%a %b %d %Y %H:%M:%S GMT+0200 (Eastern European Time)", 2),
        ("%a %b %d %H:%M:%S -0300 %Y", -3),
        ("%a, %d %b %Y %H:%M:%S GMT", 0),
        ("%d/%b/%Y:%H:%M:%S +0100", 1),
    ],
)
def test_spellings_under_any_name(name, spelling, hours, times_of):
    assert times_of(**{name: spelt(spelling, hours)}) == SECONDS.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"date": spelt("%Y%m%d"), "time": spelt("%H%M%S")},
        {"date": spelt("%d/%m/%Y"), "time": spelt("%H%M%S").astype(int)},
        {"OrderTime": spelt("%I:%M %p"), "OrderDay": spelt("%Y-%m-%d 00:00:00")},
        {"event_timestamp": SECONDS * 1000, "watch_time": spelt("%M:%S")},
        {"day": spelt("%Y-%m-%d"), "created": SECONDS},
        {"timestamp": SECONDS, "release_date": "1995-01-31", "order_id": SECONDS + 10**6},
        {"InvoiceDate": SECONDS / 86_400 + 25_569},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_the_time_is_found_among_other_columns(columns, times_of):
    assert times_of(**columns) == SECONDS.tolist()


def test_other_numbers_are_no_times(times_of):
    assert (
        times_of(
            order_id=SECONDS, play_time=SECONDS % 900, version="1.2.10", update_count=45_000, length=spelt("%M:%S")
        )
        is None
    )


@pytest.mark.parametrize(
    ("columns", "question"),
    [
        ({"ordered": TIMES, "shipped": spelt("%F", 72)}, "has dates in ordered and shipped"),
        ({"order_date": TIMES, "ship_date": spelt("%F %T", 72)}, "has dates in order_date and ship_date"),
        ({"signup_date": TIMES}, "may have its events' times in signup_date"),
        ({"x": SECONDS}, "may have its events' times in x"),
        ({"purchase_date": "last spring"}, "may have its events' times in purchase_date"),
        ({"year": 2020, "month": 1, "day": 5}, "has a year, a month and a day"),
        ({"period": spelt("%Y-%m")}, "may have its events' times in period"),
        ({"time": spelt("%H%M%S")}, "times of day, as hhmmss"),
        ({"date": spelt("%F"), "time": range(40)}, "dates in date, and numbers in time"),
    ],
    ids=lambda value: str(list(value))[:30],
)
def test_a_doubt_about_the_time_is_a_question(columns, question, times_of):
    with pytest.raises(CdrecError, match=f"{question}.*--time-column none"):
        times_of(**columns)
    assert times_of("none", **columns) is None


@pytest.mark.parametrize(
    ("spelling", "rows", "date_format"),
    [
        ("%y-%m-%d %H:%M", 3, "%y-%m-%d"),
        ("%d%m%Y", 40, "%d%m%Y"),
        ("%y%m%d", 40, "%y%m%d"),
        ("%Y-%m-%d %H:%M IST", 40, "%Y-%m-%d %H:%M IST"),
    ],
)
def test_an_unclear_spelling_needs_a_format(spelling, rows, date_format, times_of):
    chosen = np.arange(40) % rows
    column = spelt(spelling)[chosen].str.lstrip("0").to_numpy()
    with pytest.raises(CdrecError, match="--date-format"):
        times_of(time=column)
    expected = SECONDS[chosen] if "%H" in spelling else SECONDS[chosen] // 86_400 * 86_400
    assert times_of("time", date_format, time=column) == expected.tolist()


def headerless(path, *columns, **options):
    pd.DataFrame(dict(enumerate(columns))).to_csv(path, **{"index": False, "header": False} | options)
    return path


def counts(file, *options):
    facts = cli_json("inspect", file, *options)
    return facts["rows"], facts["users"], facts["items"], facts["earliest"]


PLAIN = 40, 7, 13, "2022-12-20T04:36:00Z"
USER = LOG["user"]
ITEM = LOG["item"]


@pytest.mark.parametrize(
    ("columns", "numbers"),
    [
        ((LOG.index, USER, ITEM, SECONDS), (2, 3, 4)),
        ((LOG.index, USER, ITEM, ITEM % 5, SECONDS), (2, 3, 5)),
        ((USER, ITEM, ITEM * 9871, "pv", SECONDS), (1, 2, 5)),
        ((USER, TIMES, 10.04, -30.3, ITEM), (1, 5, 2)),
        ((USER, SECONDS, 10.04, -30.3, ITEM), (1, 5, 2)),
        ((USER, SECONDS, ITEM), (1, 3, 2)),
        ((TIMES, USER, ITEM), (2, 3, 1)),
        ((USER, ITEM, SECONDS, SECONDS + 10**6), (1, 2, 3)),
    ],
    ids=lambda value: "".join(map(str, value)) if isinstance(value[0], int) else "",
)
def test_an_unknown_layout_shows_its_rows_and_takes_numbers(columns, numbers, tmp_path):
    lines = cli_error("inspect", headerless(tmp_path / "log", *columns)).splitlines()
    assert lines[1].split() == [str(number + 1) for number in range(len(columns))] and "501" in lines[2].split()
    assert "--user-column N --item-column N --time-column N" in lines[5]
    options = [f"--{role}-column={number}" for role, number in zip(("user", "item", "time"), numbers, strict=True)]
    assert counts(tmp_path / "log", *options) == PLAIN


@pytest.mark.parametrize("index", [True, False])
def test_pandas_numbers_for_names(index, tmp_path):
    assert counts(headerless(tmp_path / "log", USER, ITEM, SECONDS, header=True, index=index)) == PLAIN


def test_numbers_are_for_the_file_without_a_header_and_names_for_the_file_that_has_them(tmp_path):
    LOG.assign(item=ITEM + 100, ordered=TIMES, shipped=spelt("%F", 99)).to_csv(tmp_path / "source", index=False)
    target = headerless(tmp_path / "target", ITEM, SECONDS + 60, USER)
    options = "--user-column", 3, "--item-column", 1, "--time-column", "ordered,2"
    cli("prepare", "--source", tmp_path / "source", "--target", target, *options, "--out", tmp_path / "data")
    facts = cli_json("audit", tmp_path / "data")
    assert (facts["shared_users"], facts["source"]["items"], facts["target"]["items"]) == (7, 13, 13)


@pytest.mark.parametrize("separator", [" ", "\t", ", "])
def test_lines_of_a_user_and_items(separator, tmp_path):
    lists = {0: [5, 6], 1: [7], 2: [], 3: [5, 8, 9, 6], 4: [6, 7, 8]}
    (tmp_path / "log").write_text(
        "".join(separator.join(map(str, [user, *own])) + " \n" for user, own in lists.items())
    )
    rows = read_events(tmp_path / "log", ReadSettings()).rows.astype(int)
    assert rows.to_numpy().tolist() == [[user, item] for user, own in lists.items() for item in own]


@pytest.mark.parametrize("width", [2, 3, 6])
def test_lists_of_one_length_are_a_question(width, tmp_path):
    file = headerless(tmp_path / "log", LOG.index, *(ITEM + step for step in range(width)), sep=" ")
    assert "'user item item ...'" in cli_error("inspect", file)
    assert counts(file, "--item-column", "2-") == (40 * width, 40, 12 + width, None)
