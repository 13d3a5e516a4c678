"""A prepared two-domain dataset and its folder of Parquet tables."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.history import DOMAINS, Domain, History, Interactions, binary_matrix
from cdrec.data.settings import SEQUENTIAL_SPLITS, SPLITS_WITHOUT_TIME
from cdrec.errors import CdrecError
from cdrec.folders import new_folder
from cdrec.storage import read_manifest, read_table, reading, require_keys, write_json, write_table

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
LINK_COLUMNS = ["domain", "item", "relation", "related_domain", "related_item"]


class Split(IntEnum):
    TRAIN = 0
    VALID = 1
    TEST = 2
    WITHHELD = 3  # source events later than the user's held-out target event
    VALID_INPUT = 4  # the rest of a held-out window: a model's input, and never trained on
    TEST_INPUT = 5


type Splits = tuple[Split, ...]
SPLIT_NAMES = [split.name.lower() for split in Split]
BEFORE_VALID = (Split.TRAIN, Split.VALID_INPUT)
BEFORE_TEST = (*BEFORE_VALID, Split.VALID, Split.TEST_INPUT)
EVERYTHING = tuple(Split)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Tables that refer to users and items by row number. docs/data.md describes their columns."""

    name: str
    users: pd.DataFrame
    items: dict[Domain, pd.DataFrame]
    events: dict[Domain, pd.DataFrame]
    links: pd.DataFrame
    provenance: dict[str, Any]  # inputs, settings and what each step removed

    @property
    def seed(self) -> int:
        return self.provenance["settings"]["seed"]

    @property
    def split(self) -> str:
        return self.provenance["settings"]["split"]

    @property
    def sequential(self) -> bool:
        """Whether a case is the next event of a user, in whichever domain."""
        return self.split in SEQUENTIAL_SPLITS

    @cached_property
    def by_time(self) -> bool:
        """Whether a user's cases come after that user's other events."""
        has_times = not any(rows["time"].hasnans for rows in self.events.values())
        return has_times and self.split not in SPLITS_WITHOUT_TIME

    @cached_property
    def user_ids(self) -> pd.Index:
        return pd.Index(self.users["id"])

    def item_ids(self, domain: Domain) -> pd.Index:
        return pd.Index(self.items[domain]["id"])

    def interactions(self, domain: Domain, *splits: Split) -> Interactions:
        """The domain's rows in the given splits, or in all of them."""
        events = self.events[domain]
        keep = np.isin(events["split"].cat.codes, splits or list(Split))
        user, item, order = (events[name].to_numpy()[keep].astype(np.int64) for name in ("user", "item", "order"))
        sequence = events["sequence"].to_numpy()[keep] if "sequence" in events else None
        time = events["time"].to_numpy()[keep]
        return Interactions(user, item, order, time, len(self.users), len(self.items[domain]), sequence)

    def history(self, *splits: Split) -> History:
        source, target = (self.interactions(domain, *splits) for domain in DOMAINS)
        return History(source, target, self.user_ids, self.item_ids("source"), self.split)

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
        """A row for each `item` and `category`."""
        names = self.items[domain]["categories"].explode().dropna()
        return pd.DataFrame({"item": names.index.to_numpy(np.int64), "category": names.to_numpy()}).astype(
            {"category": "str"}
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that can change a result. Names, titles and file formats are not part of it."""
        digest = hashlib.sha256(str(self.seed).encode())
        tables = [self.users[["id"]], self.links[LINK_COLUMNS]]
        for domain in DOMAINS:
            events = self.events[domain].filter(["user", "item", "split", "order", "time", "sequence"])
            tables += [self.items[domain][["id"]], events]
            if self.sequential:  # where MIFN reads them
                tables.append(self.categories(domain))
        for table in tables:
            for _, column in table.items():
                digest.update(len(column).to_bytes(8, "little") + _column_bytes(column))
        return digest.hexdigest()

    def is_like(self, other: Dataset) -> bool:
        """In its name and titles too, which the fingerprint leaves out."""
        same_titles = all(self.items[each]["title"].equals(other.items[each]["title"]) for each in DOMAINS)
        return same_titles and (self.name, self.fingerprint) == (other.name, other.fingerprint)

    def save(self, path: Path | str) -> None:
        tables = {"users": self.users, "links": self.links}
        for domain in DOMAINS:
            tables |= {domain: self.events[domain], f"{domain}_items": self.items[domain]}
        manifest = {"format_version": FORMAT_VERSION, "name": self.name, "fingerprint": self.fingerprint}
        with new_folder(Path(path)) as folder:
            for name, table in tables.items():
                write_table(folder / f"{name}.parquet", table)
            write_json(folder / MANIFEST, manifest | self.provenance)

    @classmethod
    def load(cls, path: Path | str) -> Dataset:
        path = Path(path)
        manifest = read_manifest(path / MANIFEST, "dataset", FORMAT_VERSION)

        def table(name: str) -> pd.DataFrame:
            return read_table(path / f"{name}.parquet")

        items = {domain: table(f"{domain}_items") for domain in DOMAINS}
        events = {domain: table(domain) for domain in DOMAINS}
        with reading(path / MANIFEST):
            require_keys(manifest, ("name", "fingerprint", "settings", "inputs", "steps", "cross_listing"))
        with reading(path):
            for rows in events.values():
                rows["split"] = rows["split"].astype("category").cat.set_categories(SPLIT_NAMES)
            del manifest["format_version"]
            name, fingerprint = manifest.pop("name"), manifest.pop("fingerprint")
            dataset = cls(name, table("users"), items, events, table("links"), manifest)
            if dataset.fingerprint != fingerprint:
                raise CdrecError(
                    f"{path} was changed after it was prepared: its fingerprint differs. Prepare it again."
                )
        return dataset


def _column_bytes(column: pd.Series) -> bytes:
    """A form that no library version changes, so that stored fingerprints stay valid."""
    if column.name == "split":
        column = column.cat.codes
    if pd.api.types.is_numeric_dtype(column):
        return np.nan_to_num(column.to_numpy("<f8"), nan=-np.inf, neginf=-np.inf).tobytes()
    return "\0".join(column.tolist()).encode()
