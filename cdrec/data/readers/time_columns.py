"""Find the column that says when an event happened, by what it holds."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd

from cdrec.data.readers.columns import plain_name
from cdrec.data.readers.table import Positions, Sample, Table
from cdrec.data.readers.times import text_to_seconds
from cdrec.data.readers.values import as_numbers, filled, mostly
from cdrec.errors import CdrecError

_DAY = 86_400
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY_OR_MONTH = r"(0?[1-9]|[12]\d|3[01])"
_DATE = rf"""(\d\d?:\d\d\S*(\ [ap]m)?,?\ )? ([^\W\d]{{2,10}}\.?,?\ )? (
    (19|20)\d\d [-/.年] {_DAY_OR_MONTH} [-/.月] {_DAY_OR_MONTH} 日?
    | {_DAY_OR_MONTH} [-/.\ ] {_DAY_OR_MONTH} [-/.,\ ]+ (19|20)\d\d
    | {_DAY_OR_MONTH} / {_DAY_OR_MONTH} / \d\d  |  \d\d [-/.] [0-3]\d [-/.] \d\d
    | (\d{{4}}|\d\d?) (st|nd|rd|th)? [-/.\ ]* {_MONTH} [-/.,\ ]* (\d{{4}}|\d\d)
    | {_MONTH} [-/\ ]+ \d\d? (st|nd|rd|th)? [-/,\ ]+ (\d{{4}}|\d\d)
    | (19|20)\d\d (0[1-9]|1[0-2]) (0[1-9]|[12]\d|3[01]) (([01]\d|2[0-3]) [0-5]\d ([0-5]\d)?)? (\.0)?
) ([T\ ,:_].{{0,60}})?"""
_MONTH_OF_YEAR = r"(19|20)\d\d-(0[1-9]|1[0-2])"
_TELLING_CLOCKS = 20
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s?[a-z+-].{0,15})?"
_RUN_TOGETHER_CLOCK = r"(([01]?\d|2[0-3])?[0-5]\d|\d)?[0-5]\d|\d"

# Parts of columns' names, in lower case and with words separated by spaces.
_OF_A_TIME = re.compile(
    r"time|(?<!up)(?<!li)(?<!di)date|stamp|epoch|unix|created|updated|\b(ts|t|dt|dat|day|when|at|on|utc)\b"
)
_OF_A_DATE = re.compile(r"\b(date|datetime|timestamp)\b")
_OF_A_MOMENT = re.compile(r"\b(date|datetime|timestamp|at|on)$")
_OF_A_CLOCK = re.compile(r"time|hour|clock|hhmm|hms|zeit|heure|hora")
_OF_A_DURATION = re.compile(r"watch|play|duration|run|length|spent|dwell|stay|elapsed|prep|cook|zone")
_OF_AN_ID = re.compile(r"id$|\b(id|no|nr|number|code|key|sku|isbn|phone|order|invoice|session|transaction)$")
_OF_A_USER_OR_ITEM = re.compile(r"birth|\bdob\b|sign ?up|regist|join|since|release|publi|launch|upload")


def holds_dates(column: Sample) -> bool:
    return mostly(column, f"(?x){_DATE}")


def holds_unix_times(column: Sample, since: int = 1990) -> bool:
    """Whether a column holds plausible Unix times, in seconds or a finer unit."""
    if not mostly(column, r"[\d.,' \xa0e+]{7,}"):
        return False
    numbers = as_numbers(pd.Index(filled(column), dtype="str"))
    earliest, latest = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (since, date.today().year + 10))
    return any(np.mean((numbers >= earliest * unit) & (numbers < latest * unit)) > 0.9 for unit in (1, 1e3, 1e6, 1e9))


def holds_spreadsheet_days(column: Sample) -> bool:
    return mostly(column, r"[345]\d{4}([.,]\d+)?", share=0.99)


def is_clock(column: Sample) -> bool:
    return mostly(column, _CLOCK)


def find_time(table: Table, found: Positions, is_chosen: bool) -> Positions:
    """`found` with its `time` settled, and with a `clock` where the time of day has a column of its own."""
    named = found.get("time")
    others = {role: place for role, place in found.items() if role != "time"}
    words = {place: _words(name) for place, name in enumerate(table.names) if place not in others.values()}
    if named is not None and plain_name(table.names[named]) == "unixreviewtime":
        return found
    dates = [place for place in words if _is_date_column(table.sample[place], words[place])]
    clocks = [place for place in words if place not in dates and _is_clock_column(table.sample[place], words[place])]
    if is_chosen:
        if named not in dates and named is not None and (is_clock(table.sample[named]) or named in clocks) and dates:
            return others | {"time": _only_date(table, dates, words), "clock": named}
        return found
    of_events = [place for place in dates if not _OF_A_USER_OR_ITEM.search(words[place])]
    if of_events:
        time = _only_date(table, of_events, words)
        if clocks and mostly(table.sample[time], r"[^:]*([T ]00:00(:00)?\S*)?") and holds_dates(table.sample[time]):
            return others | {"time": time, "clock": named if named in clocks else clocks[0]}
        if named is not None and named not in dates + clocks and mostly(table.sample[named], r"\d{1,6}"):
            raise _question(table, f"has dates in {table.names[time]}, and numbers in {table.names[named]}", time)
        return others | {"time": time}
    if {"year", "month", "day"} <= set(words.values()) and named is None:
        raise CdrecError(
            f"{table.origin} has a year, a month and a day. Join them in one column, or give --time-column none."
        )
    if named in clocks and not is_clock(table.sample[named]) and len(set(table.sample[named])) >= _TELLING_CLOCKS:
        raise CdrecError(
            f"{table.origin} seems to have times of day, as hhmmss, in {table.names[named]}, and no dates. If they are "
            "seconds or dates, give --time-column and for dates --date-format. Else give --time-column none."
        )
    if doubts := [place for place in words if place != named and _may_be_time(table, place, words[place], named)]:
        raise _question(table, f"may have its events' times in {table.names[doubts[0]]}", doubts[0])
    # A column that is empty in the first rows is known by its name alone.
    late = [place for place in words if not filled(table.sample[place]) and _OF_A_MOMENT.search(words[place])]
    return (
        found | {"time": late[0]} if late and named is None and not _OF_A_USER_OR_ITEM.search(words[late[0]]) else found
    )


def _words(name: str) -> str:
    name = re.sub(r":(token|float)$", "", name.strip())
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _is_date_column(column: Sample, words: str) -> bool:
    """Whether a column holds dates. Numbers need a name that speaks of time, as ids can look alike."""
    if _OF_A_TIME.search(words) and not words.endswith("id"):
        is_day = bool(re.search(r"date\b|\bdate|day\b|timestamp|^time$", words)) and holds_spreadsheet_days(column)
        return is_day or holds_dates(column) or holds_unix_times(column)
    return holds_dates(column) and not (_OF_AN_ID.search(words) and mostly(column, r"\S+"))


def _is_clock_column(column: Sample, words: str) -> bool:
    if not _OF_A_CLOCK.search(words) or _OF_A_DURATION.search(words):
        return False
    is_hhmmss = mostly(column, _RUN_TOGETHER_CLOCK, share=0.99) and any(len(cell) > 4 for cell in column)
    return is_hhmmss or is_clock(column)


def _may_be_time(table: Table, place: int, words: str, named: int | None) -> bool:
    column = table.sample[place]
    if not filled(column) or (named is not None and _OF_A_USER_OR_ITEM.search(words)):
        return False
    if _OF_A_DATE.search(words) or _is_date_column(column, words):
        return True
    return (
        named is None and not _OF_AN_ID.search(words) and (holds_unix_times(column) or mostly(column, _MONTH_OF_YEAR))
    )


def _only_date(table: Table, places: list[int], words: dict[int, str]) -> int:
    """The finest of columns that spell one time, such as a timestamp and its day. Others are a question."""
    places = [place for place in places if not _OF_A_USER_OR_ITEM.search(words[place])] or places
    if len(places) == 1:
        return places[0]
    with suppress(CdrecError):
        times = np.array([text_to_seconds(pd.Index(table.sample[each], dtype="str"), None, "") for each in places])
        finest = int(np.argmax(np.count_nonzero(np.nan_to_num(times) % _DAY, axis=1)))
        is_day = ~np.nan_to_num(times % _DAY).any(axis=1, keepdims=True)
        gap = np.abs(np.where(is_day, times + _DAY / 2, times) - (times[finest] + is_day[finest] * _DAY / 2))
        # A day may be that of another zone. A difference that never changes is a zone too.
        agree = np.where(is_day[:, 0], (gap < _DAY).all(axis=1), np.ptp(gap, axis=1) <= 3600)
        if (agree & (gap < _DAY).all(axis=1)).all():
            return places[finest]
    raise _question(table, f"has dates in {' and '.join(table.names[place] for place in places[:10])}", places[0])


def _question(table: Table, finding: str, example: int) -> CdrecError:
    return CdrecError(
        f"{table.origin} {finding}. Name the column that says when an event happened, as in --time-column "
        f"{table.names[example]!r}, or give --time-column none."
    )
