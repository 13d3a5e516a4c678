"""Files with a user and all of that user's items on each line, as released with LightGCN."""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow.compute as pc

from cdrec.data.readers.broken import BrokenLines
from cdrec.data.readers.columns import Roles
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.layout import first_lines
from cdrec.data.readers.table import Batch, Positions, Table
from cdrec.data.readers.time_columns import holds_dates, holds_unix_times

LISTS = "item-lists"
_FEWEST_WIDTHS = 3  # two could be a table with an optional column


def holds_item_lists(file: RawFile, roles: Roles) -> bool:
    """Whether lines are lists: by the user's word, or as each has its own user and lengths vary."""
    if "user" not in roles.required:
        return False
    rows = [re.findall(r"[^\s,;]+", line) for line in first_lines(file) if line.strip() and line[0] != "#"]
    if any(roles.find(row).keys() >= {"user", "item"} for row in rows):
        return False
    if "2-" in roles.chosen.get("item", "").replace(" ", "").split(","):
        return True
    if len({len(row) for row in rows}) < _FEWEST_WIDTHS or len({row[0] for row in rows if row}) < len(rows):
        return False
    ends = ([row[place] for row in rows if len(row) > 1] for place in (1, -1))
    are_ids = all(re.fullmatch(r"[\w-]*\d[\w-]*", cell) for row in rows for cell in row)
    return are_ids and not any(holds_dates(cells) or holds_unix_times(cells) for cells in ends)


def open_item_lists(file: RawFile) -> Table:
    return Table(str(file.path), LISTS, ["user", "item"], [[], []], partial(_batches, file), encoding=file.encoding)


def _batches(file: RawFile, positions: Positions, broken: BrokenLines) -> Iterator[Batch]:
    for lines, text in file.text_lines():
        for mark in ",;":
            text = pc.replace_substring(text, mark, " ")
        fields = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(text))
        items = pc.list_slice(fields, 1)
        line = pc.list_parent_indices(items).to_numpy()
        columns = [pc.list_element(fields, 0).take(line), items.flatten()]
        yield Batch({role: columns[position] for role, position in positions.items()}, lines[line])
