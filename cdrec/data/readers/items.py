"""Lists of items: those that may be recommended, a new user's history, and titles."""

import csv
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cdrec.data.readers.columns import USUAL_NAMES, MissingColumnError, Roles
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.ids import NULLS, as_ids, encoded
from cdrec.data.readers.parsing import Events, read_columns
from cdrec.data.readers.positives import EVERY_KIND, SIGNS, keep_positives
from cdrec.data.readers.records import holds_document, holds_records
from cdrec.data.readers.sheets import first_rows, load_sheets
from cdrec.data.readers.table import SAMPLE_ROWS
from cdrec.data.readers.tables import Input, find_columns, open_table
from cdrec.data.readers.values import as_text
from cdrec.errors import CdrecError, NoRowsError

logger = logging.getLogger(__name__)

type Items = Input | Iterable[object]
ITEM_NAMES = USUAL_NAMES | {"item": f"{USUAL_NAMES['item']} id"}
_ITEM = Roles(("item",), usual=ITEM_NAMES)
_SEPARATORS = ",;|\t"


def listed_ids(values: Any) -> list[str]:
    """One id or many as text. Numbers are read as the readers read them."""
    if isinstance(values, pd.DataFrame | Mapping):
        raise CdrecError(f"Give the ids as a list or as one column, not as a {type(values).__name__}.")
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    if all(type(each) in (int, np.int64) or (isinstance(each, str) and each.isascii()) for each in values):
        return [str(each).strip() for each in values]
    column = pd.Series([each.encode(errors="replace").decode() if isinstance(each, str) else each for each in values])
    column = column.astype("str") if column.dtype == object else column
    return as_text(pa.array(column, from_pandas=True), "The list of ids").to_pylist()


def read_items(source: Items, encoding: str | None = None) -> list[str]:
    """Item ids, from a table with an `item` column, a file with one on each line, or a list."""
    items = _read(source, (), None, encoding)
    return items if isinstance(items, list) else items.rows["item"].dropna().tolist()


def read_history(
    source: Items,
    goal: Sequence[str] = (),
    date_format: str | None = None,
    encoding: str | None = None,
    kinds: Sequence[str] = (),
) -> pd.DataFrame:
    """As `read_items`, with a table's `user`, `domain` and `time`. Only its positives count, as in `prepare`.

    Events of these `kinds`, which are sources of the dataset, get their kind as their domain. The categories of
    `user` are all users in the order of their first rows, also those who have no positive.
    """
    events = _read(source, ("user", "domain", "time", "clock", *SIGNS), date_format, encoding)
    if isinstance(events, list):
        return pd.DataFrame({"item": events})
    rows = events.rows
    if kinds and "event" in rows:
        rows = rows.assign(domain=rows["event"].astype("str").where(rows["event"].isin(kinds), rows.get("domain", "")))
    positives = keep_positives(
        rows, events.columns, [*goal, *kinds] or [EVERY_KIND], "The history", is_target=False, is_whole=False
    )
    for reason, count in positives.left_out.items():
        logger.warning(f"Left out of the history: {count:,} {reason}.")
    types: dict[str, Any] = {role: "str" for role in positives.rows.columns if role != "time"}
    if "user" in rows:
        types["user"] = pd.CategoricalDtype(rows["user"].dropna().astype("str").unique(), ordered=True)
    return positives.rows.astype(types)


def read_titles(source: Input, encoding: str | None = None, skip_broken: bool = False) -> Events:
    """Read the items and titles of a table, without the rows that have no title."""
    roles = Roles(("item", "title"), usual=ITEM_NAMES)
    table = open_table(source, roles, encoding)
    problem = f"{table.origin} needs a header with the columns item and title."
    try:
        titles = read_columns(table, find_columns(table, roles), skip_broken=skip_broken)
    except MissingColumnError as error:
        raise MissingColumnError(problem) from error
    rows = titles.rows.dropna().astype("str")
    return replace(titles, rows=rows[~rows["title"].isin(["", *NULLS])])


def _read(
    source: Items, optional: tuple[str, ...], date_format: str | None, encoding: str | None
) -> Events | list[str]:
    if not isinstance(source, Path | str | pd.DataFrame):
        return listed_ids(source)
    if not isinstance(source, pd.DataFrame) and (cells := _one_column(RawFile(Path(source), encoding))) is not None:
        return _below_header(cells, str(source))
    roles = Roles(("item",), optional, usual=ITEM_NAMES)
    table = open_table(source, roles, encoding)
    try:
        return read_columns(table, find_columns(table, roles), date_format, can_skip=False)
    except MissingColumnError as error:
        raise CdrecError(f"{error.finding} Name that column item.") from error


def _one_column(file: RawFile) -> list[str] | None:
    """The cells of a file with one column, or None for a table of several."""
    if file.kind == "xlsx":
        sheets = [sheet for _, sheet in load_sheets(file) if sheet.height]
        return [row[0] for row in first_rows(sheets[0], None)] if [each.width for each in sheets] == [1] else None
    if file.kind != "text" or holds_records(file) or holds_document(file):
        return None
    lines = file.head.splitlines()[:SAMPLE_ROWS]
    rows = (re.split(f"[{_SEPARATORS}]", line.rstrip(_SEPARATORS + " ")) for line in lines)
    if any(len(row) > 1 and _ITEM.find(row) for row in rows):
        return None
    with file.stream() as stream:
        lines = stream.read().decode(file.encoding).removeprefix("\ufeff").splitlines()
    if lines[0] == ",0":  # pandas wrote a nameless column beside its index
        lines = [line.partition(",")[2] for line in lines[1:]]
    try:
        return [",".join(next(csv.reader([line.strip(_SEPARATORS + " \x1a")]), [])).strip() for line in lines]
    except csv.Error as error:
        raise CdrecError(f"{file.path} is not text with an id on each line: {error}") from error


def _below_header(cells: list[str], origin: str) -> list[str]:
    """The ids, without a header and what stands above it."""
    first = next((number for number, cell in enumerate(cells[:SAMPLE_ROWS], 1) if _ITEM.find([cell])), 0)
    if any(cells[: max(0, first - 1)]):
        logger.warning(
            f"{origin}: line {first}, {cells[first - 1]!r}, is taken for a header. What is above it is left out."
        )
    if not (ids := list(filter(None, cells[first:]))):
        raise NoRowsError(f"{origin} has no rows.")
    return as_ids(encoded([pa.array(ids)]), origin).tolist()
