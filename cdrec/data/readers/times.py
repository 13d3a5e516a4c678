"""Times, however they were written, as Unix seconds."""

import re
import warnings
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.data.readers.values import as_numbers
from cdrec.errors import CdrecError

_PARTS = r"^(?P<first>\d{1,2})(?P<mark>[-/. ])(?P<second>\d{1,2})[-/., ]+(?P<third>\d{4}|\d\d)\b"
_WHOLE_DATE = r"\d+\D+\d+\D+\d+|[A-Za-z]{3}.*\d\D+\d+|\d\W*[A-Za-z]{3,}\W*\d"
_NUMBER = "[-+]?[0-9.,' \xa0\u202f]+([eE][-+]?[0-9]+)?"
_TIME_OF_DAY = r"^\s*\d{1,2}:\d\d"
_RUN_TOGETHER = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNCLEAR_RUN_TOGETHER = {"%y%m%d": 6, "%d%m%y": 6, "%m%d%y": 6, "%d%m%Y": 8, "%m%d%Y": 8, "%y%m%d%H": 8}
# CST, IST and BST each name several zones, and are left unread.
_ZONES = {"+0000": "UTC|GMT|WET", "+0100": "CET|WEST", "+0200": "CEST|EET", "+0300": "EEST|MSK", "+0900": "JST|KST"}
_ZONES |= {"-0400": "EDT", "-0500": "EST|CDT", "-0600": "MDT", "-0700": "MST|PDT", "-0800": "PST"}
_REWRITES = [
    (r" ?\([A-Za-z ]+\)$", ""),  # JavaScript names the zone after its offset
    (r"(?:GMT|UTC) ?([+-])(\d)(:\d\d)?( |$)", r"\10\2\3\4"),  # dateutil would turn the sign of GMT+2 round
    (r"(?:GMT|UTC) ?([+-]\d)", r"\1"),
    (r"^\pL+\.?,? +(\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4})", r"\1"),  # a weekday, in any language
    (r"^(\d{1,2}:\d\d\S*?(?: ?[AaPp][Mm])?),? +(.*\d)$", r"\2 \1"),
    (r"^(\d\d/[A-Za-z]{3}/\d{4}):", r"\1 "),  # a web server's log
    (r"^(\d{4})[/.年](\d{1,2})[/.月](\d{1,2})日?", r"\1-\2-\3"),
]
_TELLING_DAYS = 10
_SPREADSHEET_DAY_OF_EPOCH = 25_569
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


@dataclass
class DateOrder:
    """The order in dates such as 03/02/23, with their mark: "dmy/". A file sets it, or follows it if it is set."""

    known: str | None = None


def numbers_to_seconds(numbers: np.ndarray, origin: str) -> np.ndarray:
    """Numbers as Unix seconds.

    The unit follows from the size: 1e11 seconds is the year 5138, and 1e11 milliseconds is 1973.
    """
    if not len(known := numbers[~np.isnan(numbers)]):
        return numbers
    least = known.min()
    most = known.max()
    for digits, spelling in _RUN_TOGETHER.items():
        if least >= 19 * 10 ** (digits - 2) and most < 21 * 10 ** (digits - 2):
            seconds = _parse(pd.Index(numbers.round()).astype("Int64").astype("str"), spelling)
            if np.count_nonzero(~np.isnan(seconds)) == len(known):
                return seconds
    if least >= 10_101 and most < 1e8:
        _refuse_unclear_dates(known, origin)
    if least >= 30_000 and most <= 60_000:  # a spreadsheet's days, from 1982 to 2064
        return np.round((numbers - _SPREADSHEET_DAY_OF_EPOCH) * 86_400)
    numbers = numbers.copy()
    for limit, per_second in ((1e17, 1e9), (1e14, 1e6), (1e11, 1e3)):
        numbers[np.abs(numbers) >= limit] /= per_second
    return numbers


def _refuse_unclear_dates(numbers: np.ndarray, origin: str) -> None:
    """Refuse numbers that look like run-together dates, as seconds of 1970 seldom all do."""
    distinct = pd.unique(numbers)[:1000]
    if len(distinct) < _TELLING_DAYS or (distinct % 1).any():
        return
    text = pd.Index(distinct.astype(np.int64)).astype("str")
    if fitting := [
        spelling
        for spelling, digits in _UNCLEAR_RUN_TOGETHER.items()
        if text.str.len().max() in (digits - 1, digits) and not np.isnan(_parse(text.str.zfill(digits), spelling)).any()
    ]:
        raise CdrecError(
            f"{origin}: times such as {text[0]} look like dates. Give --date-format {' or '.join(fitting)}."
        )


def with_clock(days: pa.Array, clocks: pa.Array) -> pa.Array:
    """Join each date to its time of day, which may be written as hhmmss."""
    digits = pc.replace_substring_regex(pc.utf8_lpad(clocks, 6, "0"), r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
    clocks = pc.if_else(pc.utf8_is_decimal(clocks), digits, clocks)
    days = pc.replace_substring_regex(days, r"[T ]00:00(:00)?(\.0+)?Z?$", "")
    return pc.if_else(pc.equal(days, ""), days, pc.utf8_rtrim(pc.binary_join_element_wise(days, clocks, " "), " "))


def text_to_seconds(text: pd.Index, date_format: str | None, origin: str, order: DateOrder | None = None) -> np.ndarray:
    """Dates as Unix seconds, with NaN for what cannot be read. One without a zone is taken as UTC."""
    if date_format:
        return _as_told(text, date_format)
    seconds = np.full(len(text), np.nan)
    is_number = text.str.fullmatch(_NUMBER)
    seconds[is_number] = numbers_to_seconds(as_numbers(text[is_number]), origin)
    left = np.isnan(seconds) & text.str.match(r"\d{4}(-\d\d$|-\d\d?-\d|\d{4}[T ]\d)")
    seconds[left] = _parse(text[left], "ISO8601")
    left = np.flatnonzero(np.isnan(seconds) & (text.str.len() < 80))
    text = _year_first(_in_plain_form(text[left]), origin, order or DateOrder())
    is_date = text.str.contains(_WHOLE_DATE) & ~text.str.match(_TIME_OF_DAY)  # pandas would put a clock on today
    for spelling in ("ISO8601", None, "mixed"):  # fastest first; None is the spelling of the first value
        unread = is_date & np.isnan(seconds[left]) & (text.str.match(r"\d{4}") if spelling == "ISO8601" else True)
        seconds[left[unread]] = _parse(text[unread], spelling)
    return seconds


def time_range(seconds: pd.Series | None) -> dict[str, str | None]:
    if seconds is None or seconds.isna().all():
        return {"earliest": None, "latest": None}
    return {
        name: f"{np.datetime64(int(each), 's')}Z"
        for name, each in (("earliest", seconds.min()), ("latest", seconds.max()))
    }


def _as_told(text: pd.Index, date_format: str) -> np.ndarray:
    """Dates in the user's format. That of the date alone is enough where a time of day follows it."""
    try:
        if (example := datetime(2011, 11, 11, 11, 11, 11).strftime(date_format)).isdecimal():
            text = text.where(~text.str.isdecimal(), text.str.zfill(len(example)))
        seconds = _parse(text, date_format)
        clocks = () if re.search("%[HIT]", date_format) else (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
        for clock in clocks:
            unread = np.isnan(seconds)
            seconds[unread] = _parse(text[unread], date_format + clock)
    except (ValueError, re.PatternError) as error:
        raise CdrecError(f"--date-format {date_format!r} is not valid: {error}") from error
    return seconds


def _parse(text: pd.Index, spelling: str | None) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # pandas warns whenever it cannot infer one spelling
        moments = pd.to_datetime(text, format=spelling, errors="coerce", utc=True)
    return np.array((moments - _EPOCH) / pd.Timedelta(seconds=1), np.float64)


def _in_plain_form(text: pd.Index) -> pd.Index:
    """The times with the date first, and the zone as an offset."""
    values = pa.array(text, pa.string())
    rewrites = _REWRITES + [(rf"\b({names})\b", offset) for offset, names in _ZONES.items()]
    # Most files need none of them, and a search costs less than a replacement.
    if pc.any(pc.match_substring_regex(values, r"[^-\d/.:, ]|^\d+:|^\d{4}")).as_py():
        for pattern, replacement in rewrites:
            values = pc.replace_substring_regex(values, pattern, replacement)
    return pd.Index(values, dtype="str")


def _year_first(text: pd.Index, origin: str, order: DateOrder) -> pd.Index:
    """Rewrite dates such as 03/02/23 as 2023-02-03. One order holds for the whole file."""
    values = pa.array(text, pa.string())
    matches = pc.extract_regex(values, _PARTS).drop_null()
    if not len(matches):
        return text
    parts = pa.table(pa.RecordBatch.from_struct_array(matches)).to_pandas().drop_duplicates()
    if order.known is None or order.known[-1] != parts["mark"].iloc[0]:
        order.known = _order_of(parts, origin) + parts["mark"].iloc[0]
    groups = dict(zip(order.known[:3], (r"\1", r"\3", r"\4"), strict=True))
    values = pc.replace_substring_regex(values, _PARTS + ",?", f"@{groups['y']}-{groups['m']}-{groups['d']}")
    for year, replacement in ((r"^@(\d{4})-", r"\1-"), (r"^@([0-6]\d)-", r"20\1-"), (r"^@(\d\d)-", r"19\1-")):
        values = pc.replace_substring_regex(values, year, replacement)
    return pd.Index(values, dtype="str")


def _order_of(parts: pd.DataFrame, origin: str) -> str:
    """The order of day, month and year in a file's dates: `dmy`, `mdy` or `ymd`."""
    first, second, third = (parts[name].astype(int) for name in ("first", "second", "third"))
    examples = parts["first"] + parts["mark"] + parts["second"] + parts["mark"] + parts["third"]
    mark = parts["mark"].iloc[0]
    year = "%Y" if third.max() > 99 else "%y"
    if (parts["first"].str.len() == 2).all() and second.max() <= 12 and third.between(1, 31).all():
        # The year could stand at either end. In a log, days vary far more than years.
        at_start = first.nunique()
        at_end = third.nunique()
        if first.max() > 31 or at_end >= max(_TELLING_DAYS, 3 * at_start):
            return "ymd"
        if at_start < max(_TELLING_DAYS, 3 * at_end) and (mark == "-" or at_end > at_start):
            spellings = f"%y{mark}%m{mark}%d or %d{mark}%m{mark}%y"
            raise CdrecError(
                f"{origin}: cannot tell where the year stands in dates such as {examples.iloc[0]!r}. "
                f"Give --date-format, for instance {spellings}."
            )
    day_first = (first > 12).any() or (parts["mark"] == ".").any()
    month_first = (second > 12).any()
    if day_first == month_first and (first != second).any():
        raise CdrecError(
            f"{origin}: cannot tell whether the day or the month comes first in dates such as "
            f"{examples[first != second].iloc[0]!r}. "
            f"Give --date-format, for instance %d{mark}%m{mark}{year} or %m{mark}%d{mark}{year}."
        )
    return "dmy" if day_first else "mdy"
