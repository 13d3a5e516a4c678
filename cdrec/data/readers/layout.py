"""Work out a table's separator, and where its header and its rows begin, from its first lines."""

import csv
import re
import statistics
from dataclasses import dataclass
from itertools import islice

from cdrec.data.readers.asins import are_asins, are_reviewers
from cdrec.data.readers.columns import Roles
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.table import SAMPLE_ROWS, Sample
from cdrec.data.readers.time_columns import holds_dates, holds_unix_times
from cdrec.errors import CdrecError

SEPARATORS = {"\t": "tsv", "::": "dat", ";": "csv", "|": "csv", ",": "csv", " ": "table"}
ANY_SPACE = "  "  # columns that are aligned with spaces
_MOST_TITLES_LIKE_DATA = 2
_SAMPLE_WIDTH = 100_000  # below the csv module's limit on a field
type Row = list[str]


@dataclass(frozen=True)
class Layout:
    skipped_lines: int  # titles and the header
    header: Row | None
    sample: list[Sample]
    first_column: int = 0

    @classmethod
    def of(cls, rows: list[Row], skipped_lines: int, width: int, header: Row | None, first_column: int = 0) -> Layout:
        data = [row for row in rows[skipped_lines:] if _is_data(row) and len(row) == width and row != header]
        return cls(skipped_lines, header, [[row[index] for row in data] for index in range(width)], first_column)

    def format(self, plain: str) -> str:
        """The format's name: `plain`, unless the table is one of the field's own."""
        if self.header:
            if {"user_id", "parent_asin"} <= set(self.header):
                return "amazon-2023-ratings"
            return "recbole" if any(cell.endswith(":token") for cell in self.header) else plain
        first, second = self.sample[:2]
        if are_reviewers(second) and are_asins(first, maybe_shortened=True):
            return "amazon-2018-ratings"
        return "amazon-2014-ratings" if are_reviewers(first) and are_asins(second, maybe_shortened=True) else plain


def first_lines(file: RawFile) -> list[str]:
    return [line[:_SAMPLE_WIDTH] for line in islice(re.split(r"\r\n|\r|\n", file.head), SAMPLE_ROWS)]


def find_separator(file: RawFile, roles: Roles) -> tuple[str, list[Row]]:
    """The file's separator, and the cells of its first lines."""
    lines = first_lines(file)
    parsed = {separator: [_split(line, separator) for line in lines] for separator in SEPARATORS}
    aligned = [line.split() for line in lines]
    if '"' not in file.head and aligned != parsed[" "] and _even_rows(aligned) >= _even_rows(parsed[" "]):
        parsed[" "] = aligned
    widths = {separator: usual_width(rows) for separator, rows in parsed.items()}
    for separator, rows in parsed.items():
        # The words of a title can include "user" and "item" too.
        if any(names_roles(row, roles) and (separator != " " or len(row) == widths[" "]) for row in rows):
            return ANY_SPACE if rows is aligned else separator, rows
    # Values can hold any separator but a tab or a double colon, and most often hold spaces.
    separator = max(widths, key=lambda mark: (widths[mark] > 1, mark == "\t", mark == "::", mark != " ", widths[mark]))
    if widths[separator] < 2:
        raise CdrecError(
            f"{file.path} is not a table that cdrec recognises. It needs at least two columns, separated by tabs, "
            f"commas, semicolons, bars, double colons or spaces, but starts with {file.head.strip()[:60]!r}."
        )
    return ANY_SPACE if parsed[separator] is aligned else separator, parsed[separator]


def find_layout(rows: list[Row], roles: Roles, origin: str) -> Layout:
    width = usual_width(rows)
    named = [index for index, row in enumerate(rows) if names_roles(row, roles)]
    if named:
        index = next((index for index in named if len(rows[index]) == width), named[0])
        header = rows[index]
        if sum(len(above) == len(header) and all(above) for above in rows[:index]) > _MOST_TITLES_LIKE_DATA:
            raise CdrecError(f"{origin}, line {index + 1}: a header below rows of data. Move it to the top.")
        return Layout.of(rows, index + 1, len(header), header)
    first = next(
        index for index, row in enumerate(rows) if _is_data(row) and (len(row) == width or re.search(r"\d$", row[0]))
    )
    top = rows[first]
    below = Layout.of(rows, first + 1, width, None)
    # pandas numbers the columns of a frame that has no names.
    numbers = list(map(str, range(width)))
    if top == ["", *numbers[:-1]]:
        return Layout.of(rows, first + 1, width, None, first_column=1)
    if top == numbers and _cannot_be_numbers(below.sample):
        return below
    if _looks_like_header(top, below.sample, roles):
        return Layout.of(rows, first + 1, len(top), top)
    return Layout.of(rows, first, width, None)


def names_roles(row: Row, roles: Roles) -> bool:
    return len(row) > 1 and roles.find(row).keys() >= set(roles.required)


def usual_width(rows: list[Row]) -> int:
    filled = [row for row in rows if any(row)]
    width = statistics.mode([len(row) for row in reversed(filled)] or [0])
    return width if any(_is_data(row) and len(row) == width for row in filled) else 0


def _even_rows(rows: list[Row]) -> int:
    return list(map(len, rows)).count(usual_width(rows))


def _split(line: str, separator: str) -> Row:
    cells = line.split(separator) if len(separator) > 1 else next(csv.reader([line], delimiter=separator), [])
    return [cell.strip() for cell in cells]


def _is_data(row: Row) -> bool:
    return sum(map(bool, row)) > 1 and not row[0].startswith("# ")


def _cannot_be_numbers(columns: list[Sample]) -> bool:
    """Whether a row of 0, 1, 2 would be out of place above these."""
    has_words = any(column and not column[0].isdecimal() for column in columns[:2])
    return has_words or any(holds_dates(column) or holds_unix_times(column) for column in columns[2:])


def _looks_like_header(row: Row, below: list[Sample], roles: Roles) -> bool:
    """Whether a first row without the usual names is a header all the same."""
    if roles.find(row) or all(re.fullmatch(r"_?(c|v|col|column|field) ?_?\d", cell, re.IGNORECASE) for cell in row):
        return True
    if re.search(r"\d", "".join(row)):
        return False
    # Words above words could be either. Columns chosen by number then say that there is no header.
    words_below = not any(re.search(r"\d", "".join(column)) for column in below)
    return not (words_below and any(name.isdecimal() for name in roles.chosen.values()))
