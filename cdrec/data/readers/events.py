"""Read who chose what, and when, from any supported input. Memory follows the ids, not the review text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cdrec.data.readers.columns import Roles, chosen_position
from cdrec.data.readers.item_lists import LISTS
from cdrec.data.readers.parsing import Events, read_columns
from cdrec.data.readers.positives import SIGNS, holds_flags
from cdrec.data.readers.table import Table
from cdrec.data.readers.tables import Input, find_columns, open_table

ROLES = ("user", "item", "time", "rating", "text", "domain", *SIGNS)


@dataclass(frozen=True)
class ReadSettings:
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> a column's name, or its number from 1
    date_format: str | None = None
    skip_broken: bool = False
    encoding: str | None = None
    goal: Sequence[str] = ()  # the kinds of events that count

    def __post_init__(self) -> None:
        """Accept a goal as one text or several, each of which may list kinds."""
        parts = self.goal if isinstance(self.goal, list | tuple | set) else [] if self.goal is None else [self.goal]
        kinds = [kind.strip().lower() for part in parts for kind in str(part).split(",")]
        object.__setattr__(self, "goal", tuple(dict.fromkeys(filter(None, kinds))))
        object.__setattr__(self, "columns", {role: str(name) for role, name in self.columns.items()})


def take_columns(options: dict[str, Any]) -> dict[str, str]:
    """Remove options such as `user_column`, and return their values by role."""
    chosen = {role: options.pop(f"{role}_column", None) for role in ROLES}
    return {role: name for role, name in chosen.items() if name}


def read_events(
    source: Input, settings: ReadSettings, required: tuple[str, ...] = (), optional: tuple[str, ...] = ()
) -> Events:
    """Read a log's events.

    Ids become categories, `time` Unix seconds, `rating` a float and `text` a fingerprint.
    """
    return read_logs([(source, required)], settings, optional)[0]


def read_logs(
    logs: Sequence[tuple[Input, tuple[str, ...]]],
    settings: ReadSettings,
    optional: tuple[str, ...],
    with_ratings: bool = True,
) -> list[Events]:
    """Read several logs, each given with the roles that it must have besides user and item."""
    optional = tuple(role for role in optional if settings.columns.get(role, "").lower() != "none")
    optional += ("clock",) * ("time" in optional)
    opened = []
    for source, required in logs:
        required = ("user", "item", *required)
        chosen = {role: name for role, name in settings.columns.items() if role in required + optional}
        roles = Roles(required, optional, chosen)
        opened.append((open_table(source, roles, settings.encoding), roles))
    tables = [table for table, _ in opened]
    plans = []
    for table, roles in opened:
        chosen = {role: name for role, name in roles.chosen.items() if not _is_for_others(role, roles, table, tables)}
        plans.append(find_columns(table, replace(roles, chosen=chosen)))
    results = []
    for table, positions in zip(tables, plans, strict=True):
        # Ratings of 0 and 1, or of -1 and 1, are labels.
        may_be_labels = "label" in optional and "rating" in positions and holds_flags(table.sample[positions["rating"]])
        read = {role: place for role, place in positions.items() if role != "rating" or with_ratings or may_be_labels}
        events = read_columns(table, read, settings.date_format, settings.skip_broken)
        events.columns.update({role: table.names[place] for role, place in positions.items()})
        if may_be_labels and "label" not in positions and _are_labels(events):
            events.rows["label"] = events.rows["rating"]
            events.columns["label"] = events.columns["rating"]
        if may_be_labels and not with_ratings:
            del events.rows["rating"]
        results.append(events)
    return results


def _is_for_others(role: str, roles: Roles, table: Table, tables: list[Table]) -> bool:
    """Whether a chosen column is meant for other files than this one.

    A chosen column need only be in one file. Where a file has no header, a number is meant for that one.
    """
    choice = roles.chosen[role]
    by_number = all(each.header and each.format != LISTS for each in tables)

    def applies(to: Table) -> bool:
        return chosen_position(choice, to.names, by_number or not to.header or to.format == LISTS) is not None

    return not applies(table) and any(map(applies, tables))


def _are_labels(events: Events) -> bool:
    values = set(events.rows["rating"].dropna().unique())
    return values <= {-1, 0, 1} and 1 in values and len(values) > 1
