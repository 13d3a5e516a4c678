"""Ids as they were meant, after spreadsheets, float columns and databases have had them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.data.readers.asins import with_leading_zeros
from cdrec.data.readers.values import EXACT_FLOATS, THOUSANDS
from cdrec.errors import CdrecError

# By their exact spelling, since Nan can be a name.
NULLS = [
    "NULL",
    "null",
    "Null",
    "(null)",
    r"\N",
    "NaN",
    "nan",
    "NAN",
    "None",
    "<NA>",
    "N/A",
    "n/a",
    "#N/A",
    "undefined",
    "inf",
    "Infinity",
]
NOBODY = [
    "",
    "-",
    "none",
    "NONE",
    *(spell(word) for word in ("guest", "anonymous", "unknown") for spell in (str.lower, str.title, str.upper)),
]
_SPREADSHEET_ERROR = r"#(REF!|VALUE!|DIV/0!|NAME\?|NULL!|NUM!)"
_WITH_EXPONENT = r"\d([.,]\d+[eE][-+]?|[eE][-+])\d{1,2}"
_ROUNDED_FROM = 1e11  # where spreadsheets begin to show an exponent


def encoded(pieces: list[pa.Array]) -> pd.Categorical:
    """The pieces as one categorical column. It empties `pieces`, which on large files are most of the memory."""
    column = pa.chunked_array(pieces, pa.string()).dictionary_encode().combine_chunks()
    pieces.clear()
    return pd.Categorical.from_codes(
        column.indices.to_numpy(), pd.Index(column.dictionary, dtype="str"), validate=False
    )


def as_ids(column: pd.Categorical, what: str) -> pd.Categorical:
    """The column with whole numbers in their plain spelling."""
    ids = column.categories
    if ids.str.isdecimal().all():
        return column if ids.str.isascii().all() else renamed(column, ids.str.normalize("NFKC"))  # full-width digits
    if _are_grouped(ids):
        return renamed(column, ids.str.replace(r"\D", "", regex=True))
    if not ids.str.contains(r"\d[.,]\d|\d[eE][-+]\d").any():
        return column
    has_exponent = ids.str.fullmatch(_WITH_EXPONENT)
    if has_exponent.any():
        ids = pd.Index(
            [_written_out(each, what) if flag else each for each, flag in zip(ids.tolist(), has_exponent, strict=True)]
        )
    if not ids.str.fullmatch(r"\d+[.,]\d*[1-9]\d*").any():  # beside 1.5, 1.0 is a version
        ids = ids.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    return renamed(column, ids)


def _are_grouped(ids: pd.Index) -> bool:
    return bool(ids.str.fullmatch(f"[0-9]{{1,3}}({THOUSANDS})*").all()) and not ids.str.fullmatch(r"\d+\.0+").all()


def _written_out(text: str, what: str) -> str:
    """A number without its exponent. R's 1e+05 is exact, and a spreadsheet's 1.23457E+11 is refused."""
    number = Decimal(text.replace(",", "."))
    has_every_digit = int(number.as_tuple().exponent) <= 0 and number < EXACT_FLOATS
    if number >= _ROUNDED_FROM and not has_every_digit:
        raise CdrecError(f"{what} holds {text!r}: a spreadsheet has rounded its ids. Export them as text.")
    return str(int(number)) if number == int(number) else text


def without_nulls(column: pd.Categorical, also: list[str]) -> pd.Categorical:
    """The column with NULL and the like as missing. NA stays among other short codes, as for Namibia."""
    ids = column.categories
    is_null = ids.isin(NULLS + also)
    if ids.str.startswith("#").any():
        is_null |= ids.str.fullmatch(_SPREADSHEET_ERROR)
    if (is_na := ids == "NA").any() and not ids[~is_null & ~is_na].str.fullmatch("[A-Z]{2,3}").mean() >= 0.5:
        is_null |= is_na
    return renamed(column, ids.where(~is_null)) if is_null.any() else column


def renamed(column: pd.Categorical, ids: pd.Index) -> pd.Categorical:
    """The column under new ids. Those that get the same become one, and those that get none go missing."""
    codes, distinct = pd.factorize(ids)
    return pd.Categorical.from_codes(np.append(codes, -1).astype(np.int32)[column.codes], distinct, validate=False)


def twins_but_for_zeros(padded: pd.Index, other: pd.Index) -> pd.Series:
    """The ids with leading zeros that `other` has only without them, indexed by that shorter spelling."""
    padded = padded[padded.str.startswith("0")]
    padded = padded[padded.str.fullmatch(r"0\d+")]
    short = padded.str.replace(r"^0+(\d)", r"\1", regex=True)
    twins = pd.Series(padded, short)
    return twins[short.isin(other) & ~padded.isin(other)] if len(twins) else twins


def has_lost_zeros(padded: pd.Index, other: pd.Index) -> bool:
    """Whether one file's numbers all have one width, and the other's have no leading zero, as after a spreadsheet."""
    widths = padded[padded.str.isdecimal()].str.len()
    return widths.min() == widths.max() and not other.str.fullmatch(r"0\d+").any()


def positions(wanted: pd.Index | pd.Series, ids: pd.Index) -> np.ndarray:
    """Where each of `wanted` stands in `ids`, or -1. Unlike `get_indexer`, it makes no Python strings."""
    return pc.index_in(pa.array(wanted, pa.large_string()), pa.array(ids, pa.large_string())).fill_null(-1).to_numpy()


def item_numbers(wanted: pd.Series, ids: pd.Index) -> np.ndarray:
    """Each id's item number, or -1. An id is also found as a spreadsheet, or a CSV of ours, changed it."""
    found = positions(wanted, ids)
    for spellings in other_spellings(pd.Index(wanted, dtype="str")[lacking := np.flatnonzero(found < 0)]):
        found = found.copy()
        found[lacking] = np.where(found[lacking] < 0, positions(spellings, ids), found[lacking])
    return found


def other_spellings(ids: pd.Index) -> list[pd.Index]:
    """The ids before a spreadsheet took an ASIN's zeros, and before a CSV of ours guarded a formula."""
    return [with_leading_zeros(ids), ids.str.removeprefix("'")] if len(ids) else []
