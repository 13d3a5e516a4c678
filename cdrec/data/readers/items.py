"""Lists of items: those that may be recommended, a new user's history, and titles."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from cdrec.console import note
from cdrec.data.readers.columns import USUAL_NAMES, MissingColumnError, Roles
from cdrec.data.readers.events import ReadSettings, read_rows
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.records import holds_records
from cdrec.data.readers.tables import Input, origin_of
from cdrec.data.readers.values import as_categories, as_text
from cdrec.errors import CdrecError

type Items = Input | Iterable[object]
_NAMES = USUAL_NAMES | {"item": f"{USUAL_NAMES['item']} id", "title": "title name product_name item_name product_title"}
_ITEM = Roles(("item",), usual=_NAMES)
_SEPARATORS, _HEAD_LINES = ",;|\t", 200


def as_ids(values: Any) -> pd.Series:
    """From one id or many. Numbers are read as the readers read them."""
    if isinstance(values, pd.DataFrame | Mapping):
        raise CdrecError(f"Give the ids as a list or as one column, not as a {type(values).__name__}.")
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    column = pd.Series([each.encode(errors="replace").decode() if isinstance(each, str) else each for each in values])
    column = column.astype("str") if column.dtype == object else column
    return pd.Series(as_text(pa.array(column, from_pandas=True), "The list of ids"), dtype="str")


def read_items(source: Items, optional: tuple[str, ...] = (), date_format: str | None = None) -> pd.DataFrame:
    """A table with an `item` column, a file with one id on each line, or the ids themselves."""
    if not isinstance(source, Path | str | pd.DataFrame):
        return pd.DataFrame({"item": as_ids(source)})
    if not isinstance(source, pd.DataFrame) and not _is_table(file := RawFile(Path(source))):
        return pd.DataFrame({"item": _one_column(file)})
    try:
        rows = read_rows(
            source, Roles(("item",), optional, usual=_NAMES), ReadSettings(date_format=date_format), can_skip=False
        ).rows
    except MissingColumnError as error:
        raise CdrecError(f"{error.finding} Name that column item.") from error
    return rows.astype({role: "str" for role in rows.columns if role != "time"})


def read_titles(source: Input) -> pd.DataFrame:
    table = read_items(source, ("title",))
    if "title" not in table:
        raise CdrecError(f"{origin_of(source)} needs a header with the columns item and title.")
    return table[table["title"] != ""].drop_duplicates("item")


def _is_table(file: RawFile) -> bool:
    if file.is_parquet or holds_records(file):
        return True
    lines = file.head.splitlines()[:_HEAD_LINES]
    rows = (re.split(f"[{_SEPARATORS}]", line.rstrip(_SEPARATORS + " ")) for line in lines)
    return any(len(row) > 1 and _ITEM.find(row) for row in rows)


def _one_column(file: RawFile) -> pd.Series:
    """A header, and what stands above it, is left out."""
    with file.stream() as stream:
        try:
            lines = stream.read().decode("utf-8-sig").splitlines()
            if lines[0] == ",0":  # pandas wrote a nameless column beside its index
                lines = [line.partition(",")[2] for line in lines[1:]]
            ids = [",".join(next(csv.reader([line.strip(_SEPARATORS + " \x1a")]), [])).strip() for line in lines]
        except (UnicodeDecodeError, csv.Error) as error:
            raise CdrecError(f"{file.path} is not UTF-8 text with an id on each line: {error}") from error
    first = next((number for number, cell in enumerate(ids[:_HEAD_LINES], 1) if _ITEM.find([cell])), 0)
    if any(ids[: max(0, first - 1)]):
        note(f"{file.path}: line {first}, {ids[first - 1]!r}, is taken for a header. What is above it is left out.")
    if not (ids := list(filter(None, ids[first:]))):
        raise CdrecError(f"{file.path} has no rows.")
    return pd.Series(as_categories([pa.array(ids)], str(file.path)), dtype="str")
