"""Times, however they were written, as Unix seconds."""

import warnings

import numpy as np
import pandas as pd

from cdrec.data.readers.values import as_numbers
from cdrec.errors import CdrecError

_DAY_AND_MONTH = r"^(?P<first>\d{1,2})(?P<mark>[-/. ])(?P<second>\d{1,2})[-/., ]+\d{2,4}\b"
_WHOLE_DATE = r"\d+\D+\d+\D+\d+|[A-Za-z]{3}.*\d\D+\d+|\d\W*[A-Za-z]{3,}\W*\d"
TIME_OF_DAY = r"^\s*\d{1,2}:\d\d"
_RUN_TOGETHER = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SPREADSHEET_DAY_OF_EPOCH = 25_569
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


def numbers_to_seconds(numbers: np.ndarray) -> np.ndarray:
    """The unit follows from the size: 1e11 seconds is the year 5138, and 1e11 milliseconds is 1973."""
    known = numbers[~np.isnan(numbers)]
    for digits, spelling in _RUN_TOGETHER.items():
        if len(known) and known.min() >= 19 * 10 ** (digits - 2) and known.max() < 21 * 10 ** (digits - 2):
            seconds = _parse(pd.Index(numbers.round()).astype("Int64").astype("str"), spelling)
            if np.count_nonzero(~np.isnan(seconds)) == len(known):
                return seconds
    if len(known) and known.min() >= 30_000 and known.max() <= 60_000:  # a spreadsheet's days, from 1982 to 2064
        return np.round((numbers - _SPREADSHEET_DAY_OF_EPOCH) * 86_400)
    for limit, per_second in ((1e17, 1e9), (1e14, 1e6), (1e11, 1e3)):
        numbers[np.abs(numbers) >= limit] /= per_second
    return numbers


def text_to_seconds(text: pd.Index, date_format: str | None, origin: str) -> np.ndarray:
    """NaN for what cannot be read. A date without a zone is taken as UTC."""
    if date_format:
        try:
            return _parse(text, date_format)
        except ValueError as error:
            raise CdrecError(f"--date-format {date_format!r} is not valid: {error}") from error
    seconds = numbers_to_seconds(as_numbers(text))
    day_first = _day_comes_first(text, origin)
    for spelling in ("ISO8601", None, "mixed"):  # fastest first; None is the spelling of the first value
        left = np.isnan(seconds) & text.str.contains(_WHOLE_DATE) & (text.str.len() < 80)
        left &= ~text.str.match(TIME_OF_DAY) | text.str.contains(r"[ /]\d{4}$")  # pandas would put it on today
        if spelling == "ISO8601":
            left &= text.str.match(r"\d{4}")
        seconds[left] = _parse(text[left], spelling, day_first)
    return seconds


def _parse(text: pd.Index, spelling: str | None, day_first: bool = False) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # pandas warns whenever it cannot infer one spelling
        return _seconds(pd.to_datetime(text, format=spelling, dayfirst=day_first, errors="coerce", utc=True))


def _seconds(moments: pd.DatetimeIndex) -> np.ndarray:
    return np.array((moments - _EPOCH) / pd.Timedelta(seconds=1), np.float64)


def _day_comes_first(text: pd.Index, origin: str) -> bool:
    text = text[text.str.match(_DAY_AND_MONTH)]
    parts = text.str.extract(_DAY_AND_MONTH)
    first, second = parts["first"].astype(int), parts["second"].astype(int)
    day_first, month_first = (first > 12).any() or (parts["mark"] == ".").any(), (second > 12).any()
    if day_first == month_first and (first != second).any():
        raise CdrecError(
            f"{origin}: cannot tell whether the day or the month comes first in dates such as "
            f"{text[(first != second).to_numpy()][0]!r}. Give --date-format, for instance %d/%m/%Y or %m/%d/%Y."
        )
    return bool(day_first)
