"""Turn a column as it was saved into text, numbers or fingerprints of text."""

import re
from collections.abc import Sequence
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.data.hashing import mix
from cdrec.errors import CdrecError

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-")
THOUSANDS = "[,.' \xa0\u202f][0-9]{3}"
EXACT_FLOATS = 2**53
_EXACT_UP_TO = {16: 2**11, 32: 2**24, 64: EXACT_FLOATS}  # by a float's bits
_STOCK_PHRASE_BYTES = 14


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in MISSING]


def mostly(cells: Sequence[str], pattern: str, share: float = 0.5) -> bool:
    """Whether more than this share of the filled cells match, in any case."""
    cells = filled(cells)
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    return sum(bool(matches(cell[:100])) for cell in cells) > share * len(cells)


def as_text(column: pa.Array, what: str, exact: bool = True) -> pa.Array:
    """Trimmed strings, empty where a value is missing. Whole numbers lose the `.0` of a float column."""
    try:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if isinstance(column.type, pa.UuidType) or column.type == pa.binary(16):
            distinct = pc.dictionary_encode(getattr(column, "storage", column))
            spellings = [str(UUID(bytes=value)) for value in distinct.dictionary.to_pylist()]
            column = pa.array(spellings, pa.string()).take(distinct.indices)
        if pa.types.is_floating(column.type):
            limit = _EXACT_UP_TO[column.type.bit_width]
            column = column.cast(pa.float64())
            column = pc.if_else(pc.is_finite(column), column, None)
            largest = pc.max(pc.abs(column)).as_py() or 0
            if exact and largest > limit:
                raise CdrecError(f"{what} holds floats too large to be exact ids. Save them as text.")
            if largest < 2**63 and pc.all(pc.equal(pc.floor(column), column), min_count=0).as_py():
                column = column.cast(pa.int64(), safe=False)
        return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise CdrecError(f"{what} holds {column.type} values, which are neither text nor numbers.") from error


def as_numbers(text: pd.Index) -> np.ndarray:
    """Text as numbers, or NaN. It reads a decimal comma, and thousands separators if there are two or more."""
    grouped = text.str.fullmatch(f"-?[0-9]{{1,3}}({THOUSANDS}){{2,}}")
    text = text.where(~grouped, text.str.replace(r"[^-\d]", "", regex=True))
    text = text.where(~text.str.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})"), text.str.replace(",", "."))
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def text_fingerprints(column: pa.Array) -> np.ndarray:
    """A hash of each text's length and of 8 bytes at each of eight even steps through it; 0 for no text.

    The lowest bit says whether the text is longer than a stock phrase.
    """
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_text = column.type in (pa.string(), pa.large_string(), pa.binary())
    # A column named "review" can hold scores.
    if not is_text or pc.all(pc.match_substring_regex(column, r"^[\d.,]*$")).as_py():
        return np.zeros(len(column), np.uint64)
    column = column.cast(pa.large_binary()).fill_null(b"")
    bounds = np.frombuffer(column.buffers()[1], np.int64)[column.offset : column.offset + len(column) + 1]
    data = bytes(column.buffers()[2] or b"") + bytes(8)
    words = np.ndarray(len(data) - 7, "<u8", data, strides=1)  # the 8 bytes that start at each position
    lengths = np.diff(bounds)
    inside = ~np.uint64(0) >> (8 * (8 - lengths.clip(1, 8))).astype(np.uint64)
    pieces = (words[bounds[:-1] + (lengths - 8).clip(0) * step // 7] & inside for step in range(8))
    return np.where(lengths > 0, mix(lengths, *pieces) << 1 | (lengths > _STOCK_PHRASE_BYTES), 0)


def is_short_text(fingerprints: np.ndarray) -> np.ndarray:
    return fingerprints & 1 == 0
