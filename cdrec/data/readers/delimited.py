"""Stream a CSV, TSV or RecBole file."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cdrec.data.readers.columns import Batch, Roles, Table
from cdrec.data.readers.files import CHUNK_BYTES, BrokenLines, RawFile
from cdrec.data.readers.layout import Layout, find_layout
from cdrec.errors import CdrecError


def read_delimited(file: RawFile, roles: Roles, broken: BrokenLines) -> Table:
    layout = find_layout(file, roles)
    return Table(layout.format, _batches(file, layout, broken))


def _batches(file: RawFile, layout: Layout, broken: BrokenLines) -> Iterator[Batch]:
    names = [str(index) for index in range(layout.width)]
    uneven: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    read = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=CHUNK_BYTES, skip_rows=layout.skipped_lines, column_names=names
    )
    parse = pyarrow.csv.ParseOptions(
        delimiter=layout.separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary()))
    rows_read, dropped = 0, list[int]()
    try:
        with file.stream() as stream:
            for batch in pyarrow.csv.open_csv(stream, read, parse, convert):
                _report_uneven(uneven, dropped, layout, broken)
                lines = layout.skipped_lines + 1 + rows_read + np.arange(len(batch))
                lines += np.searchsorted(dropped - np.arange(len(dropped)), lines, side="right")
                rows_read += len(batch)
                _refuse_open_quotes(batch, lines, layout, file)
                yield _decode(batch, lines, layout, file)
    except pa.ArrowInvalid as error:
        if "Empty CSV file" in str(error):
            return
        cause = (
            f"a line is longer than {CHUNK_BYTES >> 20} MiB, or a quote is never closed"
            if "straddl" in str(error)
            else error
        )
        raise CdrecError(f"{file.path}, after line {layout.skipped_lines + rows_read}: {cause}.") from error
    _report_uneven(uneven, dropped, layout, broken)


def _report_uneven(
    uneven: list[pyarrow.csv.InvalidRow], dropped: list[int], layout: Layout, broken: BrokenLines
) -> None:
    while uneven:
        row = uneven.pop(0)
        dropped.append(row.number)
        if row.text.strip(layout.separator + " \t\r\x1a") and not row.text.startswith("#"):
            broken.found(row.number, f"{row.actual_columns} fields where the others have {row.expected_columns}")


def _refuse_open_quotes(batch: pa.RecordBatch, lines: np.ndarray, layout: Layout, file: RawFile) -> None:
    """A stray quote swallows the rows after it. Prose may span lines too, but its lines are not shaped like rows."""
    mark = re.escape(layout.separator)
    row = rf"\n[^{mark}\n]*({mark}([^{mark}\n ][^{mark}\n]*)?){{{min(layout.width, 1000) - 1}}}(\n|$)"
    for column in batch.columns:
        if b"\n" in column.buffers()[2].to_pybytes():
            swallowed = pc.index(pc.match_substring_regex(column, row), True).as_py()
            if swallowed >= 0:
                raise CdrecError(
                    f"{file.path}, line {lines[swallowed]}: a quote opens here and swallows the next rows."
                )


def _decode(batch: pa.RecordBatch, lines: np.ndarray, layout: Layout, file: RawFile) -> Batch:
    columns = {}
    for role, position in layout.positions.items():
        try:
            columns[role] = batch[position] if role == "text" else batch[position].cast(pa.string())
        except pa.ArrowInvalid as error:
            raise CdrecError(f"{file.path} is not UTF-8 text: see its {role} column. Save it as UTF-8.") from error
    keep = ~_all_equal([pc.utf8_trim(column, " -") for column in columns.values() if column.type == pa.string()], "")
    if not keep.all():  # an empty row has nothing in the columns that are not read either
        keep |= ~_all_equal([pc.replace_substring_regex(column, r"[\s-]", "") for column in batch.columns], b"")
    if layout.header:  # files that were joined end to end repeat it
        repeats = [
            _all_equal([pc.utf8_trim(columns[role], " \ufeff")], layout.header[layout.positions[role]])
            for role in list(columns)[:2]
        ]
        keep &= ~np.all(repeats, axis=0)
    return Batch(columns, lines).select(keep)


def _all_equal(columns: list[pa.Array], value: str | bytes) -> np.ndarray:
    return np.all([np.asarray(pc.equal(column, value)) for column in columns], axis=0)
