"""A prepared dataset and its folder of Parquet tables."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.arrays import binary_matrix
from cdrec.data.content.columns import as_plain_tables, entries
from cdrec.data.history import DOMAINS, Domain, History, Interactions, item_ranges
from cdrec.data.manifest import FORMAT_VERSION, MANIFEST, Manifest, Provenance, from_format_1
from cdrec.data.protocols.base import Protocol, protocol_of
from cdrec.data.readers.ids import positions
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import SPLIT_NAMES, Split, Splits
from cdrec.errors import CdrecError
from cdrec.folders import new_folder
from cdrec.storage import checked, read_manifest, read_table, reading, write_json, write_table

SEGMENTS = "segments.parquet"
LINK_COLUMNS = ["domain", "item", "relation", "related_domain", "related_item"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A target and any number of named sources, as tables that refer to users and items by row number.

    The sources share one pair of tables, in which each has a stretch of the items. docs/data.md describes the columns.
    """

    name: str
    users: pd.DataFrame
    items: dict[Domain, pd.DataFrame]
    events: dict[Domain, pd.DataFrame]
    links: pd.DataFrame
    source_sizes: dict[str, int]  # each source's number of items, by name
    provenance: Provenance
    fingerprint_version: int = FORMAT_VERSION
    segments: pd.DataFrame | None = None  # `user` ids and their `segment`. They group results, and reach no model

    def __post_init__(self) -> None:
        if sum(self.source_sizes.values()) != len(self.items["source"]):
            raise ValueError("its sources do not add up to the source items")

    @cached_property
    def settings(self) -> PrepareSettings:
        return PrepareSettings(**self.provenance["settings"])

    @cached_property
    def protocol(self) -> Protocol:
        return protocol_of(self.settings)

    @cached_property
    def has_times(self) -> bool:
        return not any(rows["time"].hasnans for rows in self.events.values())

    @property
    def has_given_test(self) -> bool:
        return any(file["role"] == "target_test" for file in self.provenance["inputs"])

    @cached_property
    def user_ids(self) -> pd.Index:
        return pd.Index(self.users["id"])

    def item_ids(self, domain: Domain) -> pd.Index:
        return pd.Index(self.items[domain]["id"])

    @cached_property
    def products(self) -> np.ndarray | None:
        """Each source item's product, as `History.products` has it. None if no two items are one."""
        facts = self.provenance["source_facts"]
        is_joined = np.repeat([facts[name]["joined"] for name in self.source_sizes], list(self.source_sizes.values()))
        if not is_joined.any():
            return None
        products = np.arange(len(is_joined))
        ids = self.item_ids("source")[is_joined]
        in_target = positions(ids, self.item_ids("target"))
        products[is_joined] = np.where(
            in_target >= 0, len(products) + in_target, products[is_joined][positions(ids, ids)]
        )
        return products if (products != np.arange(len(products))).any() else None

    @property
    def source_of_items(self) -> np.ndarray:
        """The name of each source item's source."""
        return np.repeat(np.array(list(self.source_sizes), object), list(self.source_sizes.values()))

    def with_sources(self, names: Collection[str]) -> Dataset:
        """The dataset with only some of its sources. Its users and its target stay as they are."""
        sizes = {name: size for name, size in self.source_sizes.items() if name in names}
        if sizes == self.source_sizes:
            return self
        is_kept = np.isin(self.source_of_items, list(sizes))
        numbers = np.cumsum(is_kept) - 1
        events = self.events["source"][is_kept[self.events["source"]["item"]]]
        links = self.links.copy()
        for domain, item in (("domain", "item"), ("related_domain", "related_item")):
            in_source = links[domain] == "source"
            links.loc[in_source, item] = np.where(is_kept, numbers, -1).astype(np.int32)[
                links[item][in_source].to_numpy(int)
            ]
            links = links[links[item] >= 0]
        return replace(
            self,
            items=self.items | {"source": self.items["source"][is_kept].reset_index(drop=True)},
            events=self.events | {"source": events.assign(item=numbers[events["item"]])},
            links=links,
            source_sizes=sizes,
        )

    def item_numbers_in(self, other: Dataset, domain: Domain) -> np.ndarray:
        """Each item's number in a dataset with the same sources, or -1."""
        ours, theirs = (
            item_ranges(each.source_sizes if domain == "source" else {domain: len(each.items[domain])})
            for each in (self, other)
        )
        numbers = np.full(len(self.items[domain]), -1)
        for name, own in ours.items():
            found = positions(self.item_ids(domain)[own], other.item_ids(domain)[theirs[name]])
            numbers[own] = np.where(found < 0, -1, found + theirs[name].start)
        return numbers

    def has_items_of(self, other: Dataset) -> bool:
        """Whether the two have the same items, with the same content."""
        if self is other:
            return True
        ours, theirs = (
            [*(each.items[domain][["id"]] for domain in DOMAINS), *each._descriptions()] for each in (self, other)
        )
        return len(ours) == len(theirs) and all(map(pd.DataFrame.equals, ours, theirs, strict=True))

    def with_cases_of(self, count: int) -> Dataset:
        """The dataset in which only `count` users keep their target cases. Users' numbers make them a random sample."""
        events = self.events["target"]
        is_case = events["split"].isin(["valid", "test"])
        kept = np.unique(events["user"][is_case])[:count]
        return replace(self, events=self.events | {"target": events[~is_case | events["user"].isin(kept)]})

    def interactions(self, domain: Domain, *splits: Split) -> Interactions:
        """The domain's pairs in the given splits, or in all of them."""
        events = self._events(domain, splits)
        return events.distinct() if self.protocol.keeps_repeats else events

    def _events(self, domain: Domain, splits: Splits) -> Interactions:
        events = self.events[domain]
        keep = np.isin(events["split"].cat.codes, splits or list(Split))
        user, item, order = (events[name].to_numpy()[keep].astype(np.int64) for name in ("user", "item", "order"))
        sequence = events["sequence"].to_numpy()[keep] if "sequence" in events else None
        time = events["time"].to_numpy()[keep]
        return Interactions(user, item, order, time, len(self.users), len(self.items[domain]), sequence)

    def history(self, *splits: Split) -> History:
        """The rows of the given splits. Callers that ask for the same rows share one, and with it its matrices."""
        key = self._splits_with_rows.intersection(splits or Split)
        if (history := self._histories.get(key)) is None:
            source, target = (self._events(domain, splits) for domain in DOMAINS)
            ids = self.user_ids, self.item_ids("source")
            history = History(source, target, *ids, self.source_sizes, self.protocol, products=self.products)
            history = self._histories[key] = history.without_gaps().distinct()
        return history

    @cached_property
    def _splits_with_rows(self) -> frozenset[int]:
        return frozenset(code for rows in self.events.values() for code in rows["split"].cat.codes.unique().tolist())

    @cached_property
    def _histories(self) -> WeakValueDictionary[frozenset[int], History]:
        return WeakValueDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_histories"}

    def target_links(self) -> sparse.csr_array:
        """Directed target items x target items: also bought, also viewed, bought together, or the user's own."""
        links = self.links
        links = links[
            (links["domain"] == "target")
            & (links["related_domain"] == "target")
            & (links["relation"] != "buy_after_viewing")
        ]
        n_items = len(self.items["target"])
        return binary_matrix(links["item"].to_numpy(), links["related_item"].to_numpy(), (n_items, n_items))

    def categories(self, domain: Domain) -> pd.DataFrame:
        """A domain's categories, with a row for each `item` and `category`."""
        names = entries(self.items[domain], "categories")
        return pd.DataFrame({"item": names.index.to_numpy(np.int64), "category": names.array})

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the dataset's content. Its name, its sources' names and file formats are not part of it."""
        tables = [self.users[["id"]], self.links[LINK_COLUMNS]]
        for domain in DOMAINS:
            events = self.events[domain].filter(["user", "item", "split", "order", "time", "sequence"])
            tables += [self.items[domain][["id"]], events]
            if self.protocol.predicts_next_event:
                tables.append(self.categories(domain))
        if self.fingerprint_version > 1:
            tables += self._descriptions()
        digest = hashlib.sha256(str(self.settings.seed).encode())
        for table in tables:
            for _, column in table.items():
                digest.update(len(column).to_bytes(8, "little") + _column_bytes(column))
        return digest.hexdigest()

    def _descriptions(self) -> list[pd.DataFrame]:
        """What version 1 of the fingerprint omits. For a dataset with none of it, the two agree."""
        titles = [self.items[domain][["title"]] for domain in DOMAINS]
        categories = [self.categories(domain) for domain in DOMAINS]
        is_described = any(map(len, categories)) or any((table["title"] != "").any() for table in titles)
        sizes = [pd.DataFrame({"items": list(self.source_sizes.values())})] if len(self.source_sizes) > 1 else []
        products = [] if self.products is None else [pd.DataFrame({"product": self.products})]
        repeats = [pd.DataFrame({"repeats": ["keep"]})] if self.protocol.keeps_repeats else []
        content = [table for domain in DOMAINS for table in as_plain_tables(self.items[domain])]
        return (titles + categories if is_described else []) + sizes + products + repeats + content

    def is_like(self, other: Dataset) -> bool:
        """Whether the two have one name and one content, whatever versions their fingerprints have."""
        own = self
        if other.fingerprint_version == 1:  # which kept less of the same metadata
            own = replace(self, items={each: self.items[each][other.items[each].columns] for each in DOMAINS})
        other = replace(other, fingerprint_version=self.fingerprint_version)
        ours, theirs = (pd.DataFrame(each.segments) for each in (self, other))
        return (self.name, own.fingerprint) == (other.name, other.fingerprint) and ours.equals(theirs)

    def save(self, path: Path | str) -> None:
        with new_folder(Path(path)) as folder:
            self.write(folder)

    def write(self, folder: Path) -> None:
        """Write into an existing folder, which the caller publishes."""
        tables = {"users": self.users, "links": self.links}
        for domain in DOMAINS:
            tables |= {domain: self.events[domain], f"{domain}_items": self.items[domain]}
        for name, table in tables.items():
            write_table(folder / f"{name}.parquet", table)
        if self.segments is not None:
            write_table(folder / SEGMENTS, self.segments)
        manifest: Manifest = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "fingerprint": self.fingerprint,
            "fingerprint_version": self.fingerprint_version,
            "sources": self.source_sizes,
            **self.provenance,
        }
        write_json(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, path: Path | str) -> Dataset:
        path = Path(path)
        stored = read_manifest(path / MANIFEST, "dataset", FORMAT_VERSION)

        def table(name: str) -> pd.DataFrame:
            return read_table(path / f"{name}.parquet")

        items = {domain: table(f"{domain}_items") for domain in DOMAINS}
        events = {domain: table(domain) for domain in DOMAINS}
        with reading(path / MANIFEST):
            if stored["format_version"] == 1:
                stored = from_format_1(stored, len(items["source"]))
            manifest = checked(Manifest, stored)
        with reading(path):
            for rows in events.values():
                rows["split"] = rows["split"].astype("category").cat.set_categories(SPLIT_NAMES)
            provenance = cast(Provenance, {key: stored[key] for key in Provenance.__annotations__})
            dataset = cls(
                manifest["name"],
                table("users"),
                items,
                events,
                table("links"),
                manifest["sources"],
                provenance,
                manifest["fingerprint_version"],
                stored_segments(path),
            )
            if dataset.fingerprint != manifest["fingerprint"]:
                raise CdrecError(
                    f"{path} was changed after it was prepared: its fingerprint differs. Prepare it again."
                )
        return dataset


def stored_segments(folder: Path) -> pd.DataFrame | None:
    return read_table(folder / SEGMENTS, ("user", "segment")) if (folder / SEGMENTS).exists() else None


def _column_bytes(column: pd.Series) -> bytes:
    """A column's bytes, in a form that no library version changes, so that fingerprints stay valid."""
    if column.name == "split":
        column = column.cat.codes
    if pd.api.types.is_numeric_dtype(column):
        return np.nan_to_num(column.to_numpy("<f8"), nan=-np.inf, neginf=-np.inf).tobytes()
    return "\0".join(column.tolist()).encode()
