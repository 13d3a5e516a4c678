"""Add later events, users, items and descriptions to a prepared dataset."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdrec.data.content.columns import ALWAYS, OPTIONAL, entries
from cdrec.data.dataset import LINK_COLUMNS, Dataset
from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import FORMAT_VERSION, AddedCounts
from cdrec.data.prepare.catalogue import build_catalogue
from cdrec.data.prepare.inputs import Inputs, Sources, identify, named
from cdrec.data.prepare.later_events import ids_by_place, read_later_events
from cdrec.data.prepare.ordering import order_events
from cdrec.data.prepare.pipeline import event_table
from cdrec.data.readers.events import ReadSettings
from cdrec.data.readers.item_tables import EarlierColumns
from cdrec.data.rows import Rows
from cdrec.data.split import Split
from cdrec.errors import CdrecError


@dataclass(frozen=True, eq=False)
class Additions:
    """The files or frames to add. `reading` overrides the options that the dataset was read with."""

    events: Sources = ()
    meta: Sources = ()
    vectors: Sources = ()
    encoder: str | None = None
    reading: ReadSettings = field(default_factory=ReadSettings)


class Added(NamedTuple):
    dataset: Dataset
    counts: AddedCounts
    repeated: set[Split]  # the splits of the given events that the dataset had already


def add_to(dataset: Dataset, additions: Additions) -> Added:
    """The dataset with the additions. New events are withheld, so its validation and test stay as they were."""
    stored = _stored_events(dataset)
    given = _with_times_as_in(dataset, read_later_events(additions.events, dataset, additions.reading))
    given = given.sort_values("time", kind="stable")
    keeps_repeats = dataset.protocol.keeps_repeats
    stored_keys, keys = (_keys(each, each["place"], keeps_repeats) for each in (stored, given))
    is_stored = np.isin(keys, stored_keys)
    new = given[~is_stored & ~pd.Index(keys).duplicated()]
    new = new[~_is_copy(new, pd.concat([stored, given]), dataset)]
    repeated = set(map(Split, np.unique(stored["split"][np.isin(stored_keys, keys)])))
    grown = dataset
    if len(new) or named(additions.meta) or named(additions.vectors):
        grown = _assembled(dataset, _rows_of(dataset, stored, new), additions)
    counts: AddedCounts = {
        "events": len(given),
        "new_events": len(new),
        "new_users": len(grown.users) - len(dataset.users),
        "new_items": sum(len(grown.items[domain]) - len(dataset.items[domain]) for domain in DOMAINS),
    }
    is_same = not len(new) and grown.has_items_of(dataset) and len(grown.links) == len(dataset.links)
    return Added(dataset if is_same else grown, counts, repeated)


def _stored_events(dataset: Dataset) -> pd.DataFrame:
    """Both domains' events as `read_later_events` gives them, with their other columns."""
    parts = []
    for domain, events in dataset.events.items():
        ends = np.cumsum(list(dataset.source_sizes.values()))
        parts.append(
            events.assign(
                user=pd.Categorical.from_codes(events["user"], dataset.user_ids),
                item=dataset.item_ids(domain)[events["item"]],
                split=events["split"].cat.codes,
                place=ends.searchsorted(events["item"], side="right") if domain == "source" else len(ends),
            )
        )
    return pd.concat(parts, ignore_index=True)


def _with_times_as_in(dataset: Dataset, events: pd.DataFrame) -> pd.DataFrame:
    in_target = events["place"] == len(dataset.source_sizes)
    events = events.sort_values("time", kind="stable")  # where the dataset has no times, they still give the order
    for domain, is_own in zip(DOMAINS, (~in_target, in_target), strict=True):
        times = dataset.events[domain]["time"]
        if times.isna().all():
            events.loc[is_own, "time"] = np.nan
        elif not times.hasnans and (lacking := events.loc[is_own, "time"].isna().sum()):
            raise CdrecError(
                f"The {domain}'s events have times, and {lacking:,} of the new ones have none. Give a time column."
            )
    return events


def _keys(events: pd.DataFrame, place: pd.Series | int, with_time: bool) -> np.ndarray:
    """A hash of what makes two rows one event."""
    ids = []
    for column in ("user", "item"):
        codes, distinct = pd.factorize(events[column])
        ids.append(hash_ids(pd.Index(distinct, dtype="str"))[codes])
    time = (events["time"].fillna(-np.inf).to_numpy(float) + 0.0).view(np.uint64) if with_time else 0
    return mix(np.asarray(place), *ids, time)


def _is_copy(new: pd.DataFrame, every: pd.DataFrame, dataset: Dataset) -> np.ndarray:
    """Which source rows have a target row's user, product and time, as the copies that `prepare` removes."""
    facts = dataset.provenance["source_facts"]
    places = [place for place, name in enumerate(dataset.source_sizes) if facts[name]["item_ids"] == "shared"]
    may_be = new["place"].isin(places).to_numpy() & (not dataset.settings.keep_cross_listed)
    if not may_be.any():
        return may_be
    target = every[every["place"] == len(dataset.source_sizes)]
    with_time = not dataset.settings.remove_cross_listed
    return may_be & np.isin(_keys(new, 0, with_time), _keys(target, 0, with_time))


def _rows_of(dataset: Dataset, stored: pd.DataFrame, new: pd.DataFrame) -> Rows:
    """All events, numbered and ordered as `prepare` would. Among events of one time, new ones come last."""
    new = new.assign(split=np.int8(Split.WITHHELD), order=len(stored) + np.arange(len(new)), review=np.uint64(0))
    events = pd.concat([stored, new.filter(stored.columns)], ignore_index=True).astype({"user": "str"})
    if "sequence" in events:
        latest = events["sequence"].groupby(events["user"]).transform("max").fillna(0)
        windows = np.maximum(latest, dataset.protocol.sequence_numbers(events["user"], events["time"]))
        events["sequence"] = events["sequence"].fillna(windows).astype(np.int32)
    parts = []
    for place, ids in enumerate(ids_by_place(dataset)):
        own = events[events["place"] == place]
        items = pd.Categorical(own["item"], ids.append(pd.Index(own["item"].unique(), dtype="str")).unique())
        own = own.assign(user=own["user"].astype("category"), item=items, stored=own["split"], place=own["order"])
        parts.append({Split.TRAIN: own})
    settings = dataset.settings
    if not dataset.has_times:
        settings = replace(settings, ties="input")
    rows = Rows.of(
        dict(zip(dataset.source_sizes, parts, strict=False)),
        parts[-1],
        replace(settings, min_item=1),
        keep_unused_items=True,
    )
    for name, source in rows.sources.items():
        facts = dataset.provenance["source_facts"][name]
        source.item_ids, source.joined = facts["item_ids"], facts["joined"]
    order_events(rows)
    for frame in rows.frames.values():
        frame["split"] = frame.pop("stored")
    return rows


def _assembled(old: Dataset, rows: Rows, additions: Additions) -> Dataset:
    provenance = old.provenance
    inputs = Inputs(
        None,
        "target",
        target_domain=provenance["reading"]["target_domain"],
        meta=additions.meta,
        vectors=additions.vectors,
        encoder=additions.encoder,
        reading=additions.reading,
    )
    uses = {name: use for file in provenance["inputs"] for name, use in file.get("uses", {}).items()}
    attributes = pd.concat([entries(table, "attributes") for table in old.items.values()]).unique().tolist()
    described, links, files = build_catalogue(rows, inputs, EarlierColumns(uses, attributes))
    files += [identify("update", file) for _, file in named(additions.events)]
    grown = replace(
        old,
        users=pd.DataFrame({"id": rows.user_ids}),
        items=described,
        events={domain: event_table(frame) for domain, frame in rows.frames.items()},
        source_sizes={name: source.n_items for name, source in rows.sources.items()},
        provenance={**provenance, "inputs": provenance["inputs"] + files},
        fingerprint_version=FORMAT_VERSION,
    )
    items = {
        domain: _merged(old.items[domain], grown.item_numbers_in(old, domain), described[domain]) for domain in DOMAINS
    }
    if len({len(each) for table in items.values() for each in table.get("vector", pd.Series()).dropna()}) > 1:
        raise CdrecError("The new vectors have another length than the dataset's.")
    today = {domain: old.item_numbers_in(grown, domain) for domain in DOMAINS}
    links = (
        pd.concat([_renumbered(old.links, today), links]).drop_duplicates().sort_values(LINK_COLUMNS, ignore_index=True)
    )
    return replace(grown, items=items, links=links)


def _merged(old: pd.DataFrame, old_numbers: np.ndarray, new: pd.DataFrame) -> pd.DataFrame:
    """The items' content. What is said anew replaces the old, attribute by attribute."""
    old = old.reindex(old_numbers).reset_index(drop=True)
    merged = new[["id"]].copy()
    for column in ALWAYS + OPTIONAL:
        if column not in old and column not in new:
            continue
        earlier, later = (each.get(column, pd.Series(None, new.index, object)) for each in (old, new))
        if column in ("title", "text"):
            merged[column] = later.where(later.notna() & (later != ""), earlier).astype("str").fillna("")
            continue
        values = later.where(later.notna(), earlier).astype(object)
        for row in np.flatnonzero(earlier.notna() & later.notna()) if column == "attributes" else ():
            names = {each.partition("=")[0] for each in later[row]}
            values.at[row] = [*(each for each in earlier[row] if each.partition("=")[0] not in names), *later[row]]
        merged[column] = values.where(values.notna(), None)
    return merged


def _renumbered(links: pd.DataFrame, numbers: dict[Domain, np.ndarray]) -> pd.DataFrame:
    links = links.copy()
    for domain_column, column in (("domain", "item"), ("related_domain", "related_item")):
        for domain in DOMAINS:
            if (is_own := links[domain_column] == domain).any():
                links.loc[is_own, column] = numbers[domain][links.loc[is_own, column]].astype(links[column].dtype)
    return links
