"""Both domains' events while a dataset is being prepared, with an account of what each step removes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from cdrec.data.dataset import Split
from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import DOMAINS, Domain, binary_matrix
from cdrec.errors import CdrecError


@dataclass(eq=False)
class Rows:
    """Frames of user, item, split and time, and of rating and text where they were read. They keep the files' order."""

    frames: dict[Domain, pd.DataFrame]
    user_ids: pd.Index
    item_ids: dict[Domain, pd.Index]
    seed: int
    steps: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, parts: dict[Domain, dict[Split, pd.DataFrame]], seed: int, keep_unused_items: bool = False) -> Rows:
        """Users and items are numbered in the order of their ids' hashes, so no number says anything about them."""
        user_ids = _hash_order([part["user"] for domain in DOMAINS for part in parts[domain].values()], seed)
        frames, item_ids = {}, {}
        for domain in DOMAINS:
            columns = [part["item"] for part in parts[domain].values()]
            items = item_ids[domain] = _hash_order(columns, seed, keep_unused_items)
            numbered = [
                part.assign(
                    user=_numbers(part["user"], user_ids), item=_numbers(part["item"], items), split=np.int8(split)
                )
                for split, part in parts[domain].items()
            ]
            if any("text" in part for part in numbered):
                numbered = [part if "text" in part else part.assign(text=np.uint64(0)) for part in numbered]
            frame = pd.concat(numbered, ignore_index=True)
            frames[domain] = frame if "time" in frame else frame.assign(time=np.nan)
        return cls(frames, user_ids, item_ids, seed)

    def column(self, domain: Domain, name: str) -> np.ndarray:
        return self.frames[domain][name].to_numpy()

    def both(self, name: str) -> np.ndarray:
        """A column of the source's rows, then of the target's."""
        return np.concatenate([self.column(domain, name) for domain in DOMAINS])

    def by_domain(self, values: np.ndarray) -> dict[Domain, np.ndarray]:
        return dict(zip(DOMAINS, np.split(values, [len(self.frames["source"])]), strict=True))

    def assign(self, name: str, values: np.ndarray) -> None:
        for domain, own in self.by_domain(values).items():
            self.frames[domain][name] = own

    def matrix(self, domain: Domain) -> sparse.csr_array:
        shape = (len(self.user_ids), len(self.item_ids[domain]))
        return binary_matrix(self.column(domain, "user"), self.column(domain, "item"), shape)

    def user_degree(self, domain: Domain) -> np.ndarray:
        return np.bincount(self.column(domain, "user"), minlength=len(self.user_ids))

    def is_shared_user(self) -> np.ndarray:
        return (self.user_degree("source") > 0) & (self.user_degree("target") > 0)

    def hashes(self, domain: Domain, purpose: int) -> np.ndarray:
        """A random number for each row that depends on its ids, the seed and `purpose` alone."""
        users, items = hash_ids(self.user_ids, self.seed), hash_ids(self.item_ids[domain], self.seed)
        return mix(purpose, users[self.column(domain, "user")], items[self.column(domain, "item")])

    def record(self, step: str, removed: dict[Domain, int]) -> None:
        """A step that runs again, as in an iterated core, adds to its entry."""
        entry = next((entry for entry in self.steps if entry["step"] == step), None)
        if entry is None:
            self.steps.append(entry := {"step": step, "source": 0, "target": 0})
        for domain, count in removed.items():
            entry[domain] += count

    def remove(self, step: str, doomed: dict[Domain, np.ndarray]) -> int:
        removed = {domain: int(rows.sum()) for domain, rows in doomed.items()}
        self.record(step, removed)
        for domain, rows in doomed.items():
            if rows.all():
                raise CdrecError(f"No {domain} rows are left after removing {step}.")
            if removed[domain]:
                self.frames[domain] = self.frames[domain][~rows].reset_index(drop=True)
        return sum(removed.values())

    def drop_unused_ids(self) -> None:
        used = self.user_degree("source") + self.user_degree("target") > 0
        self.user_ids, user_numbers = self.user_ids[used], np.cumsum(used, dtype=np.int32) - 1
        for domain, frame in self.frames.items():
            used = np.bincount(frame["item"], minlength=len(self.item_ids[domain])) > 0
            self.item_ids[domain], item_numbers = self.item_ids[domain][used], np.cumsum(used, dtype=np.int32) - 1
            frame["user"], frame["item"] = user_numbers[frame["user"]], item_numbers[frame["item"]]


def _hash_order(columns: list[pd.Series], seed: int, keep_unused: bool = False) -> pd.Index:
    used = [
        column.cat.categories[np.bincount(column.cat.codes, minlength=len(column.cat.categories)) >= (not keep_unused)]
        for column in columns
    ]
    ids = used[0].append(used[1:]).unique()
    return ids[np.argsort(hash_ids(ids, seed))]


def _numbers(column: pd.Series, ids: pd.Index) -> np.ndarray:
    return positions(column.cat.categories, ids)[column.cat.codes]


def positions(wanted: pd.Index | pd.Series, ids: pd.Index) -> np.ndarray:
    """Where each of `wanted` stands in `ids`, or -1. Unlike `get_indexer`, it makes no Python strings."""
    return pc.index_in(pa.array(wanted, pa.large_string()), pa.array(ids, pa.large_string())).fill_null(-1).to_numpy()
