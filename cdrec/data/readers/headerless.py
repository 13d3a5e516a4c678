"""The roles of a table without a header: those of a known layout, or else a question."""

import re

from cdrec.data.readers.columns import Roles
from cdrec.data.readers.positives import holds_event_kinds
from cdrec.data.readers.table import Positions, Sample, Table
from cdrec.data.readers.time_columns import holds_dates, holds_spreadsheet_days, holds_unix_times, is_clock
from cdrec.data.readers.values import filled, mostly
from cdrec.errors import CdrecError

_RATING = r"[-+]?\d{1,3}([.,]\d+)?([eE][-+]?0+)?"
_SMALL_RATING = r"[-+]?(\d|10)([.,]\d+)?([eE][-+]?0+)?"
_NUMBER = r"[-+]?[\d.,]+([eE][-+]?\d+)?"
_TELLING_ROWS = 10
_ROWS_SHOWN = 3
_COLUMNS_SHOWN = 12


def assumed_columns(table: Table, roles: Roles) -> Positions:
    """The columns of a table without a header, for the roles that the user has not chosen."""
    if table.header is not None:
        return {}
    chosen = roles.find(table.names, by_number=True)
    if "related_item" in roles.required:
        assumed = _of_links(table)
    elif "title" in roles.required:
        assumed = _of_titles(table)
    else:
        assumed = _of_events(table, roles, chosen) if "item" in roles.required else {}
    return {role: place for role, place in assumed.items() if role not in chosen and place not in chosen.values()}


def _of_links(table: Table) -> Positions:
    def variety(column: Sample) -> tuple[int, bool]:
        """A key that is lower for relations, which are few and have no digits, than for ids."""
        return len(set(column)), any(map(str.isdigit, column[0]))

    columns = table.sample[table.first_column :]
    order = ["linking_item", "related_item", "relation"]
    if len(columns) > 2 and variety(columns[1]) <= variety(columns[2]):
        order = ["linking_item", "relation", "related_item"]
    return {role: table.first_column + place for place, role in enumerate(order[: len(columns)])}


def _of_titles(table: Table) -> Positions:
    """The columns of a title file, as in MovieLens: each id once, then its title."""
    ids, titles = table.sample[table.first_column : table.first_column + 2]
    fits = len(set(ids)) == len(ids) and mostly(titles, r"(?=.*[^\W\d]).*(\s.*|[^\W\d])") and not holds_dates(titles)
    return {"item": table.first_column, "title": table.first_column + 1} if fits else {}


def _of_events(table: Table, roles: Roles, chosen: Positions) -> Positions:
    """The columns of a log: user, item, then a rating, a time and a kind in any order, then words."""
    first = table.first_column
    columns = table.sample
    order = ("item", "user") if table.format == "amazon-2018-ratings" else ("user", "item")
    found = {role: chosen.get(role, first + place) for place, role in enumerate(order)}
    one_row_each = len(columns[first]) >= _TELLING_ROWS and len(set(columns[first])) == len(columns[first])
    is_usual_order = sorted(found.values()) == [first, first + 1]
    unknown = []
    for place in range(first, len(columns)):
        if place in (*found.values(), *chosen.values()) or not filled(columns[place]):
            continue
        role = _role_of(columns[place], _SMALL_RATING if one_row_each else _RATING)
        if role == "time" and role in found and "time" in roles.optional and "time" not in chosen:
            raise _question(table, f"columns {found[role] + 1} and {place + 1} both hold times")
        if role and role not in found and role not in chosen and (role != "rating" or is_usual_order):
            found[role] = place
        else:
            unknown.append(place)

    for role in order:
        column = columns[found[role]] if found[role] < len(columns) else []
        may_be_time = (
            "time" not in found | chosen and holds_unix_times(column) and not table.format.startswith("amazon")
        )
        is_taken = found[role] in chosen.values()
        if role not in chosen and (not column or is_taken or holds_dates(column) or may_be_time):
            raise _question(table, f"column {found[role] + 1} is no {role}")
    if chosen.keys() & {"user", "item", "time"} or ("time" not in roles.optional and not one_row_each):
        if len(unknown) > 1:  # which of them is the rating cannot be told
            found.pop("rating", None)
        return found
    last_known = max(*found.values(), *chosen.values(), first + 2)
    if any(place <= last_known or mostly(columns[place], _NUMBER) for place in unknown):
        raise _question(table, "its columns fit no known layout", one_row_each)
    return found


def _role_of(column: Sample, rating: str) -> str | None:
    if holds_dates(column) or holds_unix_times(column, since=1973) or holds_spreadsheet_days(column):
        return "time"
    if is_clock(column):
        return "clock"
    return "rating" if mostly(column, rating) else "event" if holds_event_kinds(column) else None


def _question(table: Table, cause: str, one_row_each: bool = False) -> CdrecError:
    error = CdrecError(f"{table.origin} has no header, and {cause}. Its first rows, under the columns' numbers:")
    columns = [
        [str(number), *(cell[:24] for cell in column[:_ROWS_SHOWN])]
        for number, column in enumerate(table.sample[:_COLUMNS_SHOWN], 1)
    ]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        error.add_note("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
    error.add_note("Give their numbers: --user-column N --item-column N --time-column N (or none).")
    if one_row_each and all(re.fullmatch(r"\d+", cell) for cell in table.sample[0]):
        error.add_note("If column 1 holds row numbers, as pandas' index does, start at --user-column 2.")
    if one_row_each and not any(holds_dates(column) or holds_unix_times(column) for column in table.sample):
        error.add_note("If the layout is 'user item item ...', a list of items on each line, give --item-column 2-.")
    return error
