"""Stream a table of text: CSV, TSV, RecBole's or MovieLens's."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cdrec.data.readers.broken import BrokenLines
from cdrec.data.readers.columns import Roles
from cdrec.data.readers.files import CHUNK_BYTES, RawFile
from cdrec.data.readers.layout import ANY_SPACE, SEPARATORS, Layout, find_layout, find_separator
from cdrec.data.readers.table import Batch, Positions, Table
from cdrec.errors import CdrecError


def open_delimited(file: RawFile, roles: Roles) -> Table:
    separator, rows = find_separator(file, roles)
    layout = find_layout(rows, roles, str(file.path))
    read = partial(_csv_batches if len(separator) == 1 else _split_batches, file, separator, layout)
    name = layout.format(SEPARATORS.get(separator, "table"))
    return Table(str(file.path), name, layout.header, layout.sample, read, "line", file.encoding, layout.first_column)


def _csv_batches(
    file: RawFile, separator: str, layout: Layout, positions: Positions, broken: BrokenLines
) -> Iterator[Batch]:
    names = [str(index) for index in range(len(layout.sample))]
    rows_read = 0
    dropped = list[int]()
    refusals = list[CdrecError]()

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        dropped.append(row.number)
        try:
            if row.text.strip(separator + " \t\r\x1a") and not row.text.startswith("#"):
                broken.found(row.number, _uneven(row.actual_columns, row.expected_columns))
        except CdrecError as refusal:  # which pyarrow would print and pass over
            refusals.append(refusal)
        return "error" if refusals else "skip"

    read = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=CHUNK_BYTES,
        skip_rows=layout.skipped_lines,
        column_names=names,
        # pyarrow checks the text only under a name other than "utf-8", and fails on unchecked text in an uneven row.
        encoding="utf-8-sig" if file.encoding == "utf-8" else file.encoding,
    )
    parse = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    try:
        with file.stream() as stream:
            for batch in pyarrow.csv.open_csv(stream, read, parse, convert):
                lines = layout.skipped_lines + 1 + rows_read + np.arange(len(batch))
                gaps = np.array(dropped, np.int64)
                lines += np.searchsorted(gaps - np.arange(len(gaps)), lines, side="right")
                rows_read += len(batch)
                _refuse_open_quotes(batch, lines, separator, file)
                yield data_rows(batch.columns, lines, layout, positions)
    except pa.ArrowInvalid as error:
        if refusals:
            raise refusals[0] from None
        if "Empty CSV file" in str(error):
            return
        cause = (
            f"a line is longer than {CHUNK_BYTES >> 20} MiB, or a quote is never closed"
            if "straddl" in str(error)
            else error
        )
        raise CdrecError(f"{file.path}, after line {layout.skipped_lines + rows_read}: {cause}.") from error


def _split_batches(
    file: RawFile, separator: str, layout: Layout, positions: Positions, broken: BrokenLines
) -> Iterator[Batch]:
    """The batches of a table whose separator has several characters. Such files quote nothing."""
    width = len(layout.sample)
    for lines, text in file.text_lines():
        fields = pc.utf8_split_whitespace(text) if separator == ANY_SPACE else pc.split_pattern(text, separator)
        widths = np.asarray(pc.list_value_length(fields))
        is_data = lines > layout.skipped_lines
        if len(uneven := np.flatnonzero(is_data & (widths != width))):
            broken.found(lines[uneven[0]], _uneven(widths[uneven[0]], width), len(uneven))
        fields = fields.filter(keep := is_data & (widths == width))
        yield data_rows([pc.list_element(fields, place) for place in range(width)], lines[keep], layout, positions)


def _uneven(fields: int, width: int) -> str:
    return f"{fields} field{'s' * bool(fields != 1)} where the others have {width}"


def _refuse_open_quotes(batch: pa.RecordBatch, lines: np.ndarray, separator: str, file: RawFile) -> None:
    """Refuse a quote that swallows the rows after it.

    A stray quote swallows the rows after it. Prose may span lines too, but its lines are not shaped like rows.
    """
    mark = re.escape(separator)
    row = rf"\n[^{mark}\n]*({mark}([^{mark}\n ][^{mark}\n]*)?){{{min(batch.num_columns, 1000) - 1}}}(\n|$)"
    for column in batch.columns:
        if b"\n" in column.buffers()[2].to_pybytes():
            swallowed = pc.index(pc.match_substring_regex(column, row), True).as_py()
            if swallowed >= 0:
                raise CdrecError(
                    f"{file.path}, line {lines[swallowed]}: a quote opens here and swallows the next rows."
                )


def data_rows(cells: list[pa.Array], lines: np.ndarray, layout: Layout, positions: Positions) -> Batch:
    """The wanted columns of text, without empty rows and repeated headers."""
    columns = {role: cells[position] for role, position in positions.items()}
    keys = list(positions.values())[:2]
    keep = ~_all_equal([pc.utf8_trim(cells[key], " -") for key in keys], "")
    if not keep.all():  # an empty row has nothing in the other columns either
        keep |= ~_all_equal([pc.replace_substring_regex(column, r"[\s-]", "") for column in cells], "")
    if layout.header:  # files that were joined end to end repeat it
        repeats = [_all_equal([pc.utf8_trim(cells[key], " \ufeff")], layout.header[key]) for key in keys]
        keep &= ~np.all(repeats, axis=0)
    return Batch(columns, lines).select(keep)


def _all_equal(columns: list[pa.Array], value: str) -> np.ndarray:
    return np.all([np.asarray(pc.equal(column, value)) for column in columns], axis=0)
