"""Work out a delimited file's separator, header and columns from its first lines."""

import csv
import re
import statistics
from dataclasses import dataclass
from itertools import islice

from cdrec.data.readers.asins import are_asins, are_reviewers
from cdrec.data.readers.columns import Roles
from cdrec.data.readers.files import RawFile
from cdrec.errors import CdrecError

_SEPARATORS = {"\t": "tsv", ";": "csv", "|": "csv", ",": "csv", " ": "table"}
_SAMPLE_LINES = 200
_MOST_TITLES_LIKE_DATA = 2
_SAMPLE_WIDTH = 100_000  # below the csv module's limit on a field
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}")
_RATING = re.compile(r"[-+]?\d{1,3}([.,]\d+)?([eE][-+]?0+)?")
_TIME = re.compile(r"-?\d{5,}(\.\d+)?|\d\.\d+e\+?\d+|.*\d+\W+\w+\W+\d+.*", re.IGNORECASE)
Row = list[str]


@dataclass(frozen=True)
class Layout:
    format: str
    separator: str
    skipped_lines: int  # titles and the header
    width: int
    positions: dict[str, int]  # by role
    header: Row | None


def find_layout(file: RawFile, roles: Roles) -> Layout:
    lines = [line[:_SAMPLE_WIDTH] for line in islice(re.split(r"\r\n|\r|\n", file.head), _SAMPLE_LINES)]
    parsed = {separator: [_split(line, separator) for line in lines] for separator in _SEPARATORS}
    widths = {separator: _usual_width(rows) for separator, rows in parsed.items()}
    for separator, rows in parsed.items():
        for index, row in enumerate(rows):
            # The words of a title can include "user" and "item" too.
            is_row = len(row) > 1 and (separator != " " or len(row) == widths[" "])
            if is_row and roles.find(row).keys() >= set(roles.required):
                if sum(len(above) == len(row) and all(above) for above in rows[:index]) > _MOST_TITLES_LIKE_DATA:
                    raise CdrecError(f"{file.path}, line {index + 1}: a header below rows of data. Move it to the top.")
                return _with_header(file, roles, separator, rows, index)
    # Values can hold any separator but a tab, and most often hold spaces.
    separator = max(widths, key=lambda mark: (widths[mark] > 1, mark == "\t", mark != " ", widths[mark]))
    if widths[separator] < 2:
        raise CdrecError(
            f"{file.path} is not a table that cdrec recognises. It needs at least two columns, separated by tabs, "
            f"commas, semicolons, bars or spaces, but starts with {file.head.strip()[:60]!r}."
        )
    rows, width = parsed[separator], widths[separator]
    first = next(
        index for index, row in enumerate(rows) if _is_data(row) and (len(row) == width or re.search(r"\d$", row[0]))
    )
    data = [row for row in rows[first:] if _is_data(row) and len(row) == width]
    if _looks_like_header(rows[first], data[1:], roles):
        return _with_header(file, roles, separator, rows, first)
    # pandas numbers the columns of a frame that has no names.
    if data[0] == list(map(str, range(width))) and data[1:] and not "".join(data[1][:2]).isdecimal():
        first, data = first + 1, data[1:]
    return _without_header(file, roles, separator, first, data)


def _split(line: str, separator: str) -> Row:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _is_data(row: Row) -> bool:
    return sum(map(bool, row)) > 1 and not row[0].startswith("# ")


def _usual_width(rows: list[Row]) -> int:
    filled = [row for row in rows if any(row)]
    width = statistics.mode([len(row) for row in reversed(filled)] or [0])
    return width if any(_is_data(row) and len(row) == width for row in filled) else 0


def _looks_like_header(row: Row, below: list[Row], roles: Roles) -> bool:
    """Whether a first row without the usual names is a header all the same."""
    if roles.find(row) or all(re.fullmatch(r"(col|column|field) ?_?\d", cell, re.IGNORECASE) for cell in row):
        return True
    if re.search(r"\d", "".join(row)):
        return False
    # Words above words could be either. Columns chosen by number then say that there is no header.
    words_below = not any(re.search(r"\d", "".join(cells)) for cells in below)
    return not (words_below and any(name.isdecimal() for name in roles.chosen.values()))


def _with_header(file: RawFile, roles: Roles, separator: str, rows: list[Row], index: int) -> Layout:
    header = rows[index]
    name = "recbole" if any(cell.endswith(":token") for cell in header) else _SEPARATORS[separator]
    if {"user_id", "parent_asin"} <= set(header):
        name = "amazon-2023-ratings"
    return Layout(name, separator, index + 1, len(header), roles.match(header, str(file.path)), header)


def _without_header(file: RawFile, roles: Roles, separator: str, first: int, data: list[Row]) -> Layout:
    """Unless the content says otherwise, the columns are user, item, then a rating and a time in either order."""
    columns, name = list(zip(*data, strict=True)), _SEPARATORS[separator]
    names = [str(number) for number in range(1, len(columns) + 1)]
    if "user" not in roles.required:
        guess = ["item", "relation", "related_item"] if len(columns) > 2 else ["item", "related_item"]
        if len(columns) > 2 and _variety(columns[2]) < _variety(columns[1]):
            guess = ["item", "related_item", "relation"]
    else:
        guess = ["user", "item", *(_guess_role(column) for column in columns[2:])]
        if are_reviewers(columns[1]) and are_asins(columns[0], maybe_shortened=True):
            guess[:2], name = ["item", "user"], "amazon-2018-ratings"
        elif are_reviewers(columns[0]) and are_asins(columns[1], maybe_shortened=True):
            name = "amazon-2014-ratings"
        elif any(_DATE.match(cell) for cell in data[0][:2]):
            guess = []
    for index, role in enumerate(guess[: len(names)]):
        if (
            role
            and role not in roles.chosen
            and guess.index(role) == index
            and names[index] not in roles.chosen.values()
        ):
            names[index] = role
    return Layout(name, separator, first, len(columns), roles.match(names, f"{file.path}, which has no header,"), None)


def _variety(column: tuple[str, ...]) -> tuple[int, bool]:
    """Lower for relations, which are few and have no digits, than for ids."""
    return len(set(column)), any(map(str.isdigit, column[0]))


def _guess_role(column: tuple[str, ...]) -> str:
    cells = [cell for cell in column if cell]
    for role, pattern in (("rating", _RATING), ("time", _TIME)):
        if sum(bool(pattern.fullmatch(cell[:60])) for cell in cells) > len(cells) / 2:
            return role
    return ""
