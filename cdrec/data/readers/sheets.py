"""Excel workbooks."""

import datetime
import io
from collections.abc import Iterator
from functools import partial
from itertools import batched, islice
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, SheetTypeEnum, load_workbook

from cdrec.data.readers.archives import is_workbook, require_sane_size
from cdrec.data.readers.broken import BrokenLines
from cdrec.data.readers.columns import Roles
from cdrec.data.readers.delimited import data_rows
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.layout import Layout, Row, find_layout, names_roles, usual_width
from cdrec.data.readers.table import SAMPLE_ROWS, Batch, Positions, Table
from cdrec.errors import CdrecError

MAX_UNPACKED_BYTES = 2 << 30  # a full sheet of 30 columns has about 1.3 GiB
_ROWS_AT_ONCE = 1 << 16
_EXACT_BELOW = 1e15  # Excel keeps 15 digits


def open_sheet(file: RawFile, roles: Roles) -> Table:
    """The sheet that the path names, or else the only one with the wanted columns."""
    sheets = {name: (sheet, first_rows(sheet)) for name, sheet in load_sheets(file)}
    tables = [name for name, (_, rows) in sheets.items() if usual_width(rows) > 1]
    named = [name for name in tables if any(names_roles(row, roles) for row in sheets[name][1])]
    if not tables:
        raise CdrecError(f"{file.path} has no sheet with a table of at least two columns.")
    if len(named or tables) > 1:
        raise _which_sheet(file, named or tables)
    sheet, rows = sheets[(named or tables)[0]]
    layout = find_layout(rows, roles, str(file.path))
    read = partial(_batches, sheet, layout)
    return Table(str(file.path), "xlsx", layout.header, layout.sample, read, "row", first_column=layout.first_column)


def load_sheets(file: RawFile) -> Iterator[tuple[str, CalamineSheet]]:
    with file.open() as stream:
        content = io.BytesIO(stream.read())
    try:
        with ZipFile(content) as archive:
            if not is_workbook(archive):
                raise CdrecError(f"{file.path} holds another zip archive. Unpack it first.")
            unpacked = sum(member.file_size for member in archive.infolist())
        require_sane_size(file.path, file.on_disk.stat().st_size, unpacked)
        if unpacked > MAX_UNPACKED_BYTES:
            raise CdrecError(
                f"{file.path} unpacks to over the limit of {MAX_UNPACKED_BYTES >> 30} GiB. Save it as CSV."
            )
        content.seek(0)
        book = load_workbook(content)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if not (chosen := [name for name in names if (file.sheet or name).casefold() == name.casefold()]):
            raise _which_sheet(file, names)
        for name in chosen:
            yield name, book.get_sheet_by_name(name, load_merged_cells=False)
    except (BadZipFile, CalamineError) as error:
        raise CdrecError(f"{file.path} cannot be read as a workbook: {error}. Save it as CSV.") from error


def first_rows(sheet: CalamineSheet, count: int | None = SAMPLE_ROWS) -> list[Row]:
    rows = islice(sheet.iter_rows(), count) if sheet.height else ()
    return [[_text(cell).strip() for cell in row] for row in rows]


def _which_sheet(file: RawFile, names: list[str]) -> CdrecError:
    example = file.on_disk / next(iter(names), "SHEET")
    return CdrecError(f"{file.on_disk} has the sheets {', '.join(names[:20])}. Name one of them, as in '{example}'.")


def _text(cell: object) -> str:
    if type(cell) is float:
        # The exponent marks a number as rounded, so that it is refused as an id.
        return f"{cell:.14e}" if abs(cell) >= _EXACT_BELOW else str(int(cell) if cell.is_integer() else cell)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _batches(sheet: CalamineSheet, layout: Layout, positions: Positions, broken: BrokenLines) -> Iterator[Batch]:
    line = layout.skipped_lines + 1
    for rows in batched(islice(sheet.iter_rows(), layout.skipped_lines, None), _ROWS_AT_ONCE, strict=False):
        cells = [pa.repeat("", len(rows))] * len(layout.sample)
        for position in positions.values():
            cells[position] = pa.array([_text(row[position]) for row in rows], pa.string())
        yield data_rows(cells, line + np.arange(len(rows)), layout, positions)
        line += len(rows)
