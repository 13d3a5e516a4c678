"""Open any supported table, and find the wanted columns in it."""

from pathlib import Path

import pandas as pd

from cdrec.data.readers.columnar import open_columnar, open_frame
from cdrec.data.readers.columns import Roles
from cdrec.data.readers.delimited import open_delimited
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.headerless import assumed_columns
from cdrec.data.readers.item_lists import holds_item_lists, open_item_lists
from cdrec.data.readers.positives import find_signs
from cdrec.data.readers.records import holds_document, holds_records, open_document, open_records
from cdrec.data.readers.sheets import open_sheet
from cdrec.data.readers.table import Positions, Table
from cdrec.data.readers.time_columns import find_time

type Input = Path | str | pd.DataFrame


def origin_of(source: Input) -> str:
    return "the data frame" if isinstance(source, pd.DataFrame) else str(source)


def open_table(source: Input, roles: Roles, encoding: str | None = None) -> Table:
    """Open a file or a frame as a table. `roles` tell a header from the titles above it."""
    if isinstance(source, pd.DataFrame):
        return open_frame(source, origin_of(source))
    file = RawFile(Path(source), encoding)
    if file.kind == "xlsx":
        return open_sheet(file, roles)
    if file.kind != "text":
        return open_columnar(file)
    if holds_document(file):
        return open_document(file)
    if holds_records(file):
        return open_records(file, roles)
    return open_item_lists(file) if holds_item_lists(file, roles) else open_delimited(file, roles)


def find_columns(table: Table, roles: Roles) -> Positions:
    """Each role's column: by the user's choice, then by name, then by content."""
    found = roles.match(table, assumed_columns(table, roles))
    if table.header is not None and "time" in roles.optional:
        found = find_time(table, found, is_chosen="time" in roles.chosen)
    return find_signs(table, roles, found)
