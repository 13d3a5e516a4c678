"""Read a table's chosen columns as ids, times and numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from cdrec.data.readers.asins import are_asins, are_reviewers, with_leading_zeros
from cdrec.data.readers.broken import BrokenLines
from cdrec.data.readers.ids import NOBODY, as_ids, encoded, renamed, without_nulls
from cdrec.data.readers.table import FREE_CELL, Batch, Positions, Table
from cdrec.data.readers.times import DateOrder, numbers_to_seconds, text_to_seconds, with_clock
from cdrec.data.readers.values import MISSING, as_numbers, as_text, text_fingerprints
from cdrec.errors import NoRowsError
from cdrec.progress import progress

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_IDS = ("user", "item", "linking_item", "related_item")
_NEEDED = ("item", "linking_item", "related_item")
_EMPTY = ["", "-"]
_NAMELESS_KIND = "(empty)"


@dataclass(frozen=True, eq=False)
class Events:
    format: str
    rows: pd.DataFrame  # a column for each role that the input has
    skipped: int
    columns: dict[str, str]  # the name of each role's column
    encoding: str | None
    date_order: str | None = None  # as `DateOrder` has it


def read_columns(
    table: Table,
    positions: Positions,
    date_format: str | None = None,
    skip_broken: bool = False,
    can_skip: bool = True,
    date_order: str | None = None,
) -> Events:
    broken = BrokenLines(table.origin, table.unit, skip_broken, can_skip)
    pieces: dict[str, list] = {}
    line_pieces = []
    with progress(f"Reading {table.origin}", None) as show:
        for batch in table.read(positions, broken):
            for role, piece in _pieces(batch, table.origin).items():
                pieces.setdefault(role, []).append(piece)
            line_pieces.append(batch.lines.astype(np.uint32))
            show(0, f"{table.unit} {batch.lines.max(initial=0):,}")
    rows = pd.DataFrame()
    order = DateOrder(date_order)
    if sum(map(len, line_pieces)):
        rows = _assembled(pieces, np.concatenate(line_pieces), date_format, order, broken)
    pa.default_memory_pool().release_unused()
    broken.settle(len(rows))
    if rows.empty:
        raise NoRowsError(f"{table.origin} has no rows.")
    names = {role: table.names[position] for role, position in positions.items()}
    return Events(table.format, rows, broken.count, names, table.encoding, order.known)


def _pieces(batch: Batch, origin: str) -> dict[str, pa.Array | np.ndarray]:
    def text(role: str) -> pa.Array:
        return as_text(batch.columns[role], f"{origin}: the {role} column", exact=role in _IDS)

    pieces = {}
    for role, column in batch.columns.items():
        if role == "text":
            pieces[role] = text_fingerprints(column)
        elif role.startswith(FREE_CELL) and pa.types.is_nested(column.type):
            pieces[role] = pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
        else:
            pieces[role] = column if role in ("time", "rating") else text(role)
    if "clock" in pieces:
        pieces["time"] = with_clock(text("time"), pieces.pop("clock"))
    return pieces


def _assembled(
    pieces: dict[str, list], lines: np.ndarray, date_format: str | None, order: DateOrder, broken: BrokenLines
) -> pd.DataFrame:
    columns = {}
    is_whole = np.ones(len(lines), bool)

    def report(faulty: np.ndarray, cause: str) -> None:
        if (faulty := faulty & is_whole).any():
            broken.found(lines[faulty.argmax()], cause, int(faulty.sum()))
            is_whole[faulty] = False

    has_kinds = "event" in pieces  # of which some, such as a search, have no item
    for role in list(pieces):
        if role == "text":
            columns[role] = np.concatenate(pieces.pop(role))
        elif role.startswith(FREE_CELL):
            columns[role] = pd.array(pa.chunked_array(pieces.pop(role)), dtype="str")
        elif role in ("time", "rating"):
            columns[role], unreadable, cause = _measure(role, pieces.pop(role), date_format, order, broken.origin)
            report(unreadable, cause)
        else:
            columns[role] = column = encoded(pieces.pop(role))
            if (role in _NEEDED and not has_kinds) or role == "domain":
                lacking = column.categories.isin(_EMPTY)[column.codes]
                both = "user" in columns and role == "item" and pd.isna(columns["user"][lacking.argmax()])
                report(lacking, "no user and no item" if both else f"no {role.replace('_', ' ')}")
            if role in _IDS:
                column = without_nulls(column, NOBODY if role == "user" else _EMPTY)
                columns[role] = as_ids(column, f"{broken.origin}: the {role} column")
            elif role == "event":
                kinds = column.categories.str.lower()
                columns[role] = renamed(column, kinds.where(~kinds.isin(MISSING), _NAMELESS_KIND))
    if "user" in columns and "item" in columns:
        columns["item"] = _with_whole_asins(columns["item"], columns["user"])
    rows = pd.DataFrame(columns, copy=False)
    return rows if is_whole.all() else rows[is_whole]


def _measure(
    role: str, pieces: list[pa.Array], date_format: str | None, order: DateOrder, origin: str
) -> tuple[np.ndarray, np.ndarray, str]:
    """The column as floats, which rows could not be read, and why."""
    kind = pieces[0].type
    if pa.types.is_timestamp(kind):
        ticks = np.concatenate([piece.cast(pa.int64()).to_numpy(zero_copy_only=False) for piece in pieces])
        return ticks / _PER_SECOND[kind.unit], np.zeros(len(ticks), bool), ""
    if not (role == "time" and date_format) and (numbers := _plain_numbers(pieces)) is not None:
        return numbers_to_seconds(numbers, origin) if role == "time" else numbers, np.zeros(len(numbers), bool), ""
    # Dates are parsed once for each distinct spelling, and day-first or month-first is decided for the whole file.
    column = encoded([as_text(piece, f"{origin}: the {role} column", exact=False) for piece in pieces])
    text = column.categories
    if role == "time":
        values = text_to_seconds(text, date_format, origin, order)
    else:
        values = as_numbers(
            text.where(~text.str.lower().isin(["true", "false"]), text.str.lower().map({"true": "1", "false": "0"}))
        )
    unreadable = np.isnan(values) & ~text.str.lower().isin(MISSING)
    cause = f"cannot read the {role} {text[unreadable.argmax()][:60]!r}"
    if role == "time":
        cause += ". Give its spelling with --date-format, or another --time-column"
    return values[column.codes], unreadable[column.codes], cause


def _plain_numbers(pieces: list[pa.Array]) -> np.ndarray | None:
    if pa.types.is_temporal(pieces[0].type):
        return None
    try:
        numbers = np.concatenate(
            [piece.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) for piece in pieces]
        )
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None
    return None if np.isinf(numbers).any() else numbers


def _with_whole_asins(items: pd.Categorical, users: pd.Categorical) -> pd.Categorical:
    ids = items.categories
    if ids.str.len().min() < 10 and are_asins(ids, maybe_shortened=are_reviewers(users.categories)):
        return renamed(items, with_leading_zeros(ids))
    return items
