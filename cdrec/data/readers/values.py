"""Turn a column as it was saved into ids, numbers or fingerprints of text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.data.hashing import mix
from cdrec.errors import CdrecError

MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-")
_THOUSANDS = "[,.' \xa0\u202f][0-9]{3}"
_EXACT_FLOATS = 2**53
_STOCK_PHRASE_BYTES = 14


def as_text(column: pa.Array, what: str) -> pa.Array:
    """Trimmed strings, empty where a value is missing. Whole numbers lose the `.0` of a float column."""
    try:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
            if (pc.max(pc.abs(column)).as_py() or 0) > _EXACT_FLOATS:
                raise CdrecError(f"{what} holds floats too large to be exact ids. Save them as text.")
            if pc.all(pc.equal(pc.floor(column), column), min_count=0).as_py():
                column = column.cast(pa.int64())
        return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise CdrecError(f"{what} holds {column.type} values, which are neither text nor numbers.") from error


def as_categories(pieces: list[pa.Array], what: str) -> pd.Categorical:
    """One code a row. Empties `pieces`, since on large files they are most of the memory."""
    encoded = pa.chunked_array(pieces, pa.string()).dictionary_encode().combine_chunks()
    pieces.clear()
    ids = pd.Index(encoded.dictionary, dtype="str")
    if len(rounded := ids[ids.str.fullmatch(r"\d[.,]\d+[eE]\+\d+")]):
        raise CdrecError(f"{what} holds {rounded[0]!r}: a spreadsheet has rounded its ids. Export them as text.")
    categories = pd.Categorical.from_codes(encoded.indices.to_numpy(), ids, validate=False)
    # A column of whole numbers may have been formatted as such.
    if ids.str.fullmatch(r"\d+(\.0)?").all():
        return renamed(categories, ids.str.removesuffix(".0"))
    if ids.str.fullmatch(f"[0-9]{{1,3}}({_THOUSANDS})*").all():
        return renamed(categories, ids.str.replace(r"\D", "", regex=True))
    return categories


def renamed(categories: pd.Categorical, ids: pd.Index) -> pd.Categorical:
    """Categories that get the same id become one."""
    codes, distinct = pd.factorize(ids)
    return pd.Categorical.from_codes(codes.astype(np.int32)[categories.codes], distinct, validate=False)


def as_numbers(text: pd.Index) -> np.ndarray:
    """NaN for what is not a number. Reads a decimal comma, and thousands separators where there are two or more."""
    grouped = text.str.fullmatch(f"-?[0-9]{{1,3}}({_THOUSANDS}){{2,}}")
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
