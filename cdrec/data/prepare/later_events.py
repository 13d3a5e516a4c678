"""Read the events that are to be added to a dataset, and find the domain of each."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, item_ranges
from cdrec.data.manifest import InputFile
from cdrec.data.prepare.inputs import Sources, name_of, named
from cdrec.data.readers.columns import USUAL_NAMES, Roles, chosen_position, plain_name
from cdrec.data.readers.events import ReadSettings
from cdrec.data.readers.ids import item_numbers
from cdrec.data.readers.parsing import Events, read_columns
from cdrec.data.readers.positives import EVERY_KIND, SIGNS, counted_kinds, keep_positives
from cdrec.data.readers.tables import Input, find_columns, open_table, origin_of
from cdrec.errors import CdrecError, NoRowsError
from cdrec.spelling import suggestion

logger = logging.getLogger(__name__)

_MOST_COLLIDING = 0.05  # of a source's ids; with more, the id of a new target item may well be one of them
_NO_EVENTS = pd.DataFrame({"user": [], "item": [], "time": [], "place": []}).astype(
    {"user": "str", "item": "str", "place": int}
)


def ids_by_place(dataset: Dataset) -> list[pd.Index]:
    """The item ids of each place: the sources, and then the target."""
    return [
        *(dataset.item_ids("source")[own] for own in item_ranges(dataset.source_sizes).values()),
        dataset.item_ids("target"),
    ]


def read_later_events(files: Sources, dataset: Dataset, reading: ReadSettings) -> pd.DataFrame:
    """The files' positive events: user and item ids, time, and `place`.

    A night's few rows could not show what their columns, dates and kinds mean, so they are read as the dataset's were.
    """
    parts = [_NO_EVENTS]
    for label, file in named(files):
        with _may_be_empty():
            events = _read_as_before(file, dataset, reading)
            places = _places(events.rows, label, file, dataset)
            for place in np.unique(places[places >= 0]).tolist():
                with _may_be_empty():
                    own = replace(events, rows=events.rows[places == place])
                    parts.append(_positives(own, place, dataset, reading, origin_of(file)))
    rows = pd.concat(parts, ignore_index=True)
    rows["user"] = _with_zeros(rows["user"], dataset.user_ids)
    for place, ids in enumerate(ids_by_place(dataset)):
        if (is_own := rows["place"] == place).any():
            found = item_numbers(items := _with_zeros(rows["item"][is_own], ids), ids)
            rows.loc[is_own, "item"] = items.where(found < 0, ids[found])
    return rows


@contextmanager
def _may_be_empty() -> Iterator[None]:
    try:
        yield
    except NoRowsError as error:  # a quiet night
        logger.warning(str(error))


def _first_logs(dataset: Dataset) -> list[InputFile]:
    """The accounts of the logs that the dataset was prepared from, the target's first."""
    return sorted(
        (each for each in dataset.provenance["inputs"] if each["role"] in DOMAINS),
        key=lambda each: each["role"] != "target",
    )


def _read_as_before(file: Input, dataset: Dataset, given: ReadSettings) -> Events:
    """Read a file with the columns of the first log that it is most like, where it has them."""
    stored = dataset.provenance["reading"]
    logs = _first_logs(dataset) or [InputFile(role="target")]
    ignored = {role for role, name in {**stored["columns"], **given.columns}.items() if name.lower() == "none"}
    optional = tuple(role for role in ("time", "rating", "domain", *SIGNS) if role not in ignored)
    optional += ("clock",) * ("time" in optional)
    # `category` is a domain's column only where it was one before.
    usual = USUAL_NAMES | {"domain": "domain"}
    for role in ("user", "item"):  # by which a header is told from the titles above it
        names = (plain_name(log.get("columns", {}).get(role, "")) for log in logs)
        usual[role] += "".join(f" {name}" for name in names if not name.isdecimal())
    chosen = {role: name for role, name in given.columns.items() if role in ("user", "item", *optional)}
    roles = Roles(("user", "item"), optional, chosen, usual)
    table = open_table(file, roles, given.encoding)

    def columns_of(log: InputFile) -> dict[str, str]:
        columns = log.get("columns", {})
        if columns.get("label", "") == columns.get("rating"):
            columns = {role: name for role, name in columns.items() if role != "rating"}
        return {
            role: name
            for role, name in columns.items()
            if role in ("user", "item", *optional)
            and chosen_position(name, table.names, by_number=table.header is None) is not None
            and not ("clock" in columns and role in ("time", "clock"))  # found again as a pair
        }

    log = max(logs, key=lambda each: len(columns_of(each)))
    positions = find_columns(table, replace(roles, chosen={**columns_of(log), **chosen}))
    date_format = given.date_format or stored["date_format"]
    skip_broken = given.skip_broken or stored["skip_broken"]
    return read_columns(table, positions, date_format, skip_broken, date_order=log.get("date_order"))


def _positives(events: Events, place: int, dataset: Dataset, given: ReadSettings, origin: str) -> pd.DataFrame:
    """One place's rows of the kinds that counted there. The target's other kinds go to their sources."""
    names = list(dataset.source_sizes)
    is_target = place == len(names)
    is_kind = [dataset.provenance["source_facts"][name]["is_kind"] for name in names]
    goal = list(given.goal or dataset.provenance["reading"]["goal"])
    own = (
        log
        for log in _first_logs(dataset)
        if (log["role"] == "target" if is_target else log.get("name") == names[place])
    )
    if not is_target and is_kind[place]:
        goal = [names[place]]
    elif (first_kinds := next(own, InputFile(role="")).get("kinds")) and not given.goal and EVERY_KIND not in goal:
        goal = counted_kinds(first_kinds, goal, origin, is_target=False)
    supporting = {name: number for number, name in enumerate(names) if is_kind[number] and is_target}
    rows = events.rows.assign(kind=events.rows.get("event", ""))
    positives = keep_positives(rows, events.columns, [*goal, *supporting], origin, is_whole=False)
    rows = positives.rows
    left_out = positives.left_out
    if (least := dataset.settings.min_rating) is not None and "rating" in rows and rows["rating"].notna().any():
        left_out = left_out | {f"ratings below {least:g}": int((~(rows["rating"] >= least)).sum())}
        rows = rows[rows["rating"] >= least]
    for reason, count in left_out.items():
        if count:
            logger.warning(f"Left out of {origin}: {count:,} {reason}.")
    places = rows["kind"].astype("str").map(supporting).fillna(place).astype(int)
    return rows.reindex(columns=["user", "item", "time"]).astype({"user": "str", "item": "str"}).assign(place=places)


def _with_zeros(ids: pd.Series, known: pd.Index) -> pd.Series:
    """The ids with the leading zeros that a spreadsheet took, where the known numbers are padded to one width."""
    numbers = known[known.str.isdecimal()]
    if not numbers.str.startswith("0").any() or (widths := numbers.str.len()).min() < widths.max():
        return ids
    return ids.where(~ids.str.isdecimal(), ids.str.zfill(widths.max()))


def _places(rows: pd.DataFrame, label: str | None, file: Input, dataset: Dataset) -> np.ndarray:
    """Each row's place: by the label, the domain column, the file's name, or else its item. -1 for another domain."""
    origin = origin_of(file)
    target = len(dataset.source_sizes)
    target_domain = dataset.provenance["reading"]["target_domain"]
    names = {"source": 0} if target == 1 else {}
    names |= {log.get("name", "target").casefold(): target for log in _first_logs(dataset) if log["role"] == "target"}
    names |= {name.casefold(): place for place, name in enumerate(dataset.source_sizes)}
    names |= dict.fromkeys(("target", (target_domain or "target").casefold()), target)
    if label is not None:
        if label.casefold() not in names:
            raise CdrecError(f"{origin} is given for {label!r}, which is no domain. {suggestion(label, names)}")
        return np.full(len(rows), names[label.casefold()])
    if "domain" in rows:
        labels = rows["domain"].astype("str")
        place = labels.str.casefold().map(names).fillna(-1).to_numpy(int)
        if len(others := labels[place < 0]) and target_domain:
            logger.warning(f"Left out of {origin}: {len(others):,} rows of domains such as {others.iloc[0]!r}.")
        elif 0 < len(others) < len(rows):
            raise CdrecError(
                f"{origin} has rows of {others.iloc[0]!r}, which is no domain. {suggestion(others.iloc[0], names)}"
            )
        if target_domain or not len(others):
            return place
    if (name := name_of(file, "").casefold()) in names:
        return np.full(len(rows), names[name])
    return _places_by_items(rows["item"].astype("str"), dataset, origin)


def _places_by_items(items: pd.Series, dataset: Dataset, origin: str) -> np.ndarray:
    """The target, unless a source with products of its own alone has some of the items. Then no row may be in doubt."""
    *of_sources, of_target = ids_by_place(dataset)
    facts = [dataset.provenance["source_facts"][name] for name in dataset.source_sizes]
    has = np.stack([item_numbers(_with_zeros(items, ids), ids) >= 0 for ids in (*of_sources, of_target)], axis=1)
    has[:, :-1] &= np.array([not each["joined"] for each in facts], bool)
    if not len(foreign := np.flatnonzero(has[~has[:, -1]].any(0))):
        return np.full(len(items), len(facts))
    if (
        len(foreign) == 1
        and has[:, foreign[0]].all()
        and of_sources[foreign[0]].isin(of_target).mean() < _MOST_COLLIDING
    ):
        return np.full(len(items), foreign[0])
    if (is_doubtful := (has.sum(1) != 1) & items.notna().to_numpy()).any() or any(
        of_sources[each].isin(of_target).mean() >= _MOST_COLLIDING for each in foreign
    ):
        raise CdrecError(
            f"{origin} has items of a source, so it is unclear whose {items.iloc[is_doubtful.argmax()]!r} is. "
            "Give a domain column, or name each file's domain, as in --events target=FILE or "
            f"{list(dataset.source_sizes)[foreign[0]]}=FILE."
        )
    return has.argmax(1)
