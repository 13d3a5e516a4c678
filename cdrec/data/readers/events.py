"""Read who chose what, and when, from any supported input. Memory follows the ids, not the review text."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.console import progress
from cdrec.data.readers.asins import are_asins, are_reviewers, with_leading_zeros
from cdrec.data.readers.columns import Batch, Roles
from cdrec.data.readers.files import BrokenLines
from cdrec.data.readers.tables import Input, open_table, origin_of
from cdrec.data.readers.times import TIME_OF_DAY, numbers_to_seconds, text_to_seconds
from cdrec.data.readers.values import MISSING, as_categories, as_numbers, as_text, renamed, text_fingerprints
from cdrec.errors import CdrecError

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class ReadSettings:
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> a column's name, or its number from 1
    date_format: str | None = None
    skip_broken: bool = False


@dataclass(frozen=True, eq=False)
class Events:
    format: str
    rows: pd.DataFrame  # a column for each role that the input has
    skipped: int


def read_events(
    source: Input, settings: ReadSettings, required: tuple[str, ...] = (), optional: tuple[str, ...] = ()
) -> Events:
    """Ids become categories, `time` Unix seconds, `rating` a float and `text` a fingerprint."""
    required = ("user", "item", *required)
    columns = {role: str(name) for role, name in settings.columns.items()}
    optional = tuple(role for role in optional if columns.get(role, "").lower() != "none")
    optional += ("day",) * ("time" in optional)
    chosen = {role: name for role, name in columns.items() if role in required + optional}
    return read_rows(source, Roles(required, optional, chosen), settings)


def read_rows(source: Input, roles: Roles, settings: ReadSettings, can_skip: bool = True) -> Events:
    origin = origin_of(source)
    broken = BrokenLines(origin, settings.skip_broken, can_skip=can_skip)
    table = open_table(source, roles, broken)
    pieces: dict[str, list] = {}
    line_pieces = []
    with progress(f"Reading {origin}", None) as show:
        for batch in table.batches:
            batch = _complete_rows(batch, roles, broken)
            for role, column in batch.columns.items():
                pieces.setdefault(role, []).append(text_fingerprints(column) if role == "text" else column)
            line_pieces.append(batch.lines.astype(np.uint32))
            show(0, f"{broken.unit} {batch.lines.max(initial=0):,}")
    if not sum(map(len, line_pieces)):
        raise CdrecError(
            f"{origin} has no rows." + (f" {broken.count:,} broken lines were skipped." if broken.count else "")
        )
    lines, columns = np.concatenate(line_pieces), {}
    readable = np.ones(len(lines), bool)
    for role in list(pieces):
        if role == "text":
            columns[role] = np.concatenate(pieces.pop(role))
        elif role in ("time", "rating"):
            columns[role], unreadable, example = _measure(role, pieces.pop(role), settings.date_format, origin)
            if (unreadable := unreadable & readable).any():
                broken.found(lines[unreadable][0], f"cannot read the {role} {example[:60]!r}", int(unreadable.sum()))
                readable &= ~unreadable
        else:
            columns[role] = as_categories(pieces.pop(role), f"{origin}: the {role} column")
    pa.default_memory_pool().release_unused()
    if "user" in roles.required:
        columns["item"] = _restore_asins(columns["item"], columns["user"])
    rows = pd.DataFrame(columns, copy=False)
    return Events(table.format, rows if readable.all() else rows[readable], broken.count)


def _complete_rows(batch: Batch, roles: Roles, broken: BrokenLines) -> Batch:
    """Report the rows that lack an id, and join a date to a time of day."""

    def text(role: str) -> pa.Array:
        return as_text(batch.columns[role], f"{broken.origin}: the {role} column")

    columns = {
        role: column if role in ("time", "day", "rating", "text") else text(role)
        for role, column in batch.columns.items()
    }
    has_day = columns.pop("day", None) is not None and "time" in columns
    if has_day and (is_clock := pc.match_substring_regex(text("time"), TIME_OF_DAY)).true_count:
        joined = pc.binary_join_element_wise(text("day"), text("time"), " ")
        columns["time"] = pc.if_else(is_clock, joined, text("time"))
    ids = [role for role in roles.required if role != "rating"]
    lacks = np.array([np.asarray(pc.is_in(columns[role], pa.array(["", "-"]))) for role in ids])
    keep = lacks.sum(0) == 0
    if not keep.all():
        first = keep.argmin()
        broken.found(batch.lines[first], f"no {ids[lacks[:, first].argmax()].replace('_', ' ')}", int((~keep).sum()))
    return Batch(columns, batch.lines).select(keep)


def _measure(
    role: str, pieces: list[pa.Array], date_format: str | None, origin: str
) -> tuple[np.ndarray, np.ndarray, str]:
    """The column as floats, which rows could not be read, and the first such value."""
    kind = pieces[0].type
    if pa.types.is_timestamp(kind):
        ticks = np.concatenate([piece.cast(pa.int64()).to_numpy(zero_copy_only=False) for piece in pieces])
        return ticks / _PER_SECOND[kind.unit], np.zeros(len(ticks), bool), ""
    if not (role == "time" and date_format) and (numbers := _plain_numbers(pieces)) is not None:
        return numbers_to_seconds(numbers) if role == "time" else numbers, np.zeros(len(numbers), bool), ""
    # Dates are parsed once for each distinct spelling, and day-first or month-first is decided for the whole file.
    encoded = (
        pa.chunked_array([as_text(piece, f"{origin}: the {role} column") for piece in pieces])
        .dictionary_encode()
        .combine_chunks()
    )
    text, codes = pd.Index(encoded.dictionary, dtype="str"), encoded.indices.to_numpy()
    values = text_to_seconds(text, date_format, origin) if role == "time" else as_numbers(text)
    unreadable = np.isnan(values) & ~text.str.lower().isin(MISSING)
    return values[codes], unreadable[codes], text[unreadable.argmax()]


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


def _restore_asins(items: pd.Categorical, users: pd.Categorical) -> pd.Categorical:
    ids = items.categories
    if ids.str.len().min() < 10 and are_asins(ids, maybe_shortened=are_reviewers(users.categories)):
        return renamed(items, with_leading_zeros(ids))
    return items
