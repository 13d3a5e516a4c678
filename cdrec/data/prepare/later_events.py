"""Read the events that are to be added to a dataset, and find the domain of each."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from cdrec.data.dataset import Dataset
from cdrec.data.history import item_ranges
from cdrec.data.prepare.inputs import Sources, named
from cdrec.data.readers.columns import MissingColumnError
from cdrec.data.readers.events import ReadSettings, read_events
from cdrec.data.readers.ids import has_lost_zeros, item_numbers, twins_but_for_zeros
from cdrec.data.readers.parsing import Events
from cdrec.data.readers.positives import EVERY_KIND, SIGNS, keep_positives
from cdrec.data.readers.tables import Input, origin_of
from cdrec.errors import CdrecError, NoRowsError
from cdrec.spelling import suggestion

logger = logging.getLogger(__name__)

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
    """The files' positive events, read as the dataset's were: user and item ids, time, and `place`."""
    parts = [_NO_EVENTS]
    for label, file in named(files):
        try:
            parts.append(_read(file, label, dataset, reading))
        except NoRowsError as error:  # a quiet night
            logger.warning(str(error))
    return pd.concat(parts, ignore_index=True)


def _read(file: Input, label: str | None, dataset: Dataset, reading: ReadSettings) -> pd.DataFrame:
    origin = origin_of(file)
    events = _read_as_before(file, dataset, reading)
    facts = dataset.provenance["source_facts"]
    goal = reading.goal or dataset.provenance["reading"]["goal"]
    kinds = [name for name in dataset.source_sizes if facts[name]["is_kind"]]
    rows = events.rows.assign(kind=events.rows.get("event", ""))
    positives = keep_positives(
        rows, events.columns, [*goal, *kinds], origin, is_target=bool(goal) and EVERY_KIND not in goal
    )
    rows = positives.rows
    left_out = positives.left_out
    if (least := dataset.settings.min_rating) is not None and "rating" in rows and rows["rating"].notna().any():
        left_out = left_out | {f"ratings below {least:g}": int((~(rows["rating"] >= least)).sum())}
        rows = rows[rows["rating"] >= least]
    for reason, count in left_out.items():
        if count:
            logger.warning(f"Left out of {origin}: {count:,} {reason}.")
    place = _places(rows, label, dataset, origin)
    for kind in kinds:
        place[(rows["kind"] == kind).to_numpy() & (place == len(dataset.source_sizes))] = list(
            dataset.source_sizes
        ).index(kind)
    rows = rows.reindex(columns=["user", "item", "time"]).astype({"user": "str", "item": "str"}).assign(place=place)
    rows = rows[place >= 0].reset_index(drop=True)
    rows["user"] = _with_zeros(rows["user"], dataset.user_ids)
    for number, ids in enumerate(ids_by_place(dataset)):
        if (is_own := rows["place"] == number).any():
            found = item_numbers(items := _with_zeros(rows["item"][is_own], ids), ids)
            rows.loc[is_own, "item"] = items.where(found < 0, ids[found])
    return rows


def _read_as_before(file: Input, dataset: Dataset, given: ReadSettings) -> Events:
    """Read with the options that `prepare` had. Its columns count only if the file has them."""
    stored = dataset.provenance["reading"]
    reading = replace(
        given,
        date_format=given.date_format or stored["date_format"],
        skip_broken=given.skip_broken or stored["skip_broken"],
    )
    optional = ("time", "rating", "domain", *SIGNS)
    try:
        return read_events(file, replace(reading, columns={**stored["columns"], **given.columns}), optional=optional)
    except MissingColumnError:
        ignored = {role: name for role, name in stored["columns"].items() if name.lower() == "none"}
        return read_events(file, replace(reading, columns={**ignored, **given.columns}), optional=optional)


def _with_zeros(ids: pd.Series, known: pd.Index) -> pd.Series:
    """The ids with the leading zeros that a spreadsheet has plainly taken from them."""
    own = pd.Index(ids.unique())
    if (twins := twins_but_for_zeros(known, own)).empty or not has_lost_zeros(known, own):
        return ids
    return ids.where(~ids.str.isdecimal(), ids.str.zfill(len(twins.iloc[0])))


def _places(rows: pd.DataFrame, label: str | None, dataset: Dataset, origin: str) -> np.ndarray:
    """Each row's place: by the file's name, its domain column, or else its item. -1 for a domain that is not here."""
    target = len(dataset.source_sizes)
    target_domain = dataset.provenance["reading"]["target_domain"]
    names = {"source": 0} if target == 1 else {}
    names |= {
        each["name"].casefold(): target
        for each in dataset.provenance["inputs"]
        if each["role"] == "target" and "name" in each
    }
    names |= {name.casefold(): place for place, name in enumerate(dataset.source_sizes)}
    names |= dict.fromkeys(("target", (target_domain or "target").casefold()), target)
    if label is not None:
        if label.casefold() not in names:
            raise CdrecError(f"{origin} is given for {label!r}, which is no domain. {suggestion(label, names)}")
        return np.full(len(rows), names[label.casefold()])
    if "domain" in rows:
        labels = rows["domain"].astype("str")
        place = labels.str.casefold().map(names).fillna(-1).to_numpy(int, copy=True)
        if target_domain or (place >= 0).any():  # else it is some other column, such as the items' category
            if len(others := labels[place < 0]):
                logger.warning(f"Left out of {origin}: {len(others):,} rows of domains such as {others.iloc[0]!r}.")
            return place
    return _places_by_items(rows["item"].astype("str"), dataset, origin)


def _places_by_items(items: pd.Series, dataset: Dataset, origin: str) -> np.ndarray:
    """The target, but for the items of a source whose products are its own and whose ids the target does not use."""
    *of_sources, of_target = ids_by_place(dataset)
    target = len(of_sources)
    place = np.where(item_numbers(items, of_target) >= 0, target, -1)
    for number, (name, ids) in enumerate(zip(dataset.source_sizes, of_sources, strict=True)):
        facts = dataset.provenance["source_facts"][name]
        if not facts["joined"] and (facts["item_ids"] == "shared" or not ids.isin(of_target).any()):
            place[(place < 0) & (item_numbers(items, ids) >= 0)] = number
    found = np.unique(place[place >= 0])
    if len(found) > 1 and (place < 0).any():
        raise CdrecError(
            f"{origin} has items of several domains, so the new item {items[place < 0].iloc[0]!r} could be any one's. "
            "Give a domain column, or a file for each domain, as in --events target=FILE."
        )
    return np.where(place < 0, found[0] if len(found) else target, place)
