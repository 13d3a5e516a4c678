"""Both domains' events while a dataset is being prepared, with an account of what each step removes."""

from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.arrays import binary_matrix
from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import DOMAINS, Domain, item_ranges
from cdrec.data.manifest import CrossListing, IdSpace, InputFile, Repeats, Step
from cdrec.data.readers.ids import positions
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import Split
from cdrec.errors import CdrecError

type Parts = dict[Split, pd.DataFrame]  # a domain's events, and perhaps its given cases


@dataclass(eq=False)
class Source:
    """What `prepare` knows of one source."""

    n_items: int
    is_kind: bool = False  # another kind of event in the target's own log
    is_implied: bool = False  # found in the target's log, and not named by the user
    item_ids: IdSpace = "separate"
    joined: bool = False
    needs_content: bool = False  # it shares neither users nor products with the target


@dataclass(eq=False)
class Rows:
    """Both domains' events while they are prepared: frames of user, item, split, time, and perhaps rating and text.

    Times are Unix seconds, or NaN. Once the rows are sorted, `order` is an event's place among its user's, from 0.
    """

    frames: dict[Domain, pd.DataFrame]
    user_ids: pd.Index
    item_ids: dict[Domain, pd.Index]
    settings: PrepareSettings
    sources: dict[str, Source]  # in the order of their items
    files: list[InputFile] = field(default_factory=list)
    rows_read: dict[str, int] = field(default_factory=dict)  # by domain
    steps: list[Step] = field(default_factory=list)
    repeats: Repeats | None = None
    has_content: bool = False  # files that describe items were given
    cross_listing: CrossListing = field(init=False)

    def __post_init__(self) -> None:
        self.target_ids_read = self.item_ids["target"]  # before any filter

    @classmethod
    def of(
        cls, sources: dict[str, Parts], target: Parts, settings: PrepareSettings, keep_unused_items: bool = False
    ) -> Rows:
        """The rows of these frames. Ids are numbered in the order of their hashes, so a number says nothing of them."""
        users = [part["user"] for parts in (*sources.values(), target) for part in parts.values()]
        user_ids = _hash_order(users, settings.seed)
        frames = {}
        item_ids = {}
        for domain, tables in zip(DOMAINS, (list(sources.values()), [target]), strict=True):
            item_ids[domain] = [
                _hash_order([part["item"] for part in parts.values()], settings.seed, keep_unused_items)
                for parts in tables
            ]
            starts = accumulate(map(len, item_ids[domain]), initial=0)
            numbered = [
                part.assign(
                    user=_numbers(part["user"], user_ids),
                    item=start + _numbers(part["item"], ids),
                    split=np.int8(split),
                )
                for parts, ids, start in zip(tables, item_ids[domain], starts, strict=False)
                for split, part in parts.items()
            ]
            if any("text" in part for part in numbered):
                numbered = [part if "text" in part else part.assign(text=np.uint64(0)) for part in numbered]
            if numbered:
                frame = pd.concat(numbered, ignore_index=True)
                frames[domain] = frame if "time" in frame else frame.assign(time=np.nan)
        return cls(
            {domain: frames.get(domain, frames["target"][:0]) for domain in DOMAINS},
            user_ids,
            {domain: user_ids[:0].append(item_ids[domain]) for domain in DOMAINS},
            settings,
            {name: Source(len(ids)) for name, ids in zip(sources, item_ids["source"], strict=True)},
        )

    @property
    def source_items(self) -> dict[str, slice]:
        return item_ranges({name: source.n_items for name, source in self.sources.items()})

    def is_from(self, name: str) -> np.ndarray:
        """Which of the source rows are of this source."""
        item = self.column("source", "item")
        return (item >= self.source_items[name].start) & (item < self.source_items[name].stop)

    def source_of(self, row: int | np.integer) -> str:
        return next(name for name in self.sources if self.is_from(name)[row])

    def with_one_source(self, name: str) -> Rows:
        """A view of the target and one source, to read from."""
        if len(self.sources) == 1:
            return self
        items = self.source_items[name]
        own = self.frames["source"][self.is_from(name)]
        return Rows(
            self.frames | {"source": own.assign(item=own["item"] - items.start)},
            self.user_ids,
            self.item_ids | {"source": self.item_ids["source"][items]},
            self.settings,
            {name: self.sources[name]},
        )

    @property
    def seed(self) -> int:
        return self.settings.seed

    def column(self, domain: Domain, name: str) -> np.ndarray:
        return self.frames[domain][name].to_numpy()

    def both(self, name: str) -> np.ndarray:
        """A column of the source's rows, then of the target's."""
        return np.concatenate([self.column(domain, name) for domain in DOMAINS])

    def by_domain(self, values: np.ndarray) -> dict[Domain, np.ndarray]:
        return dict(zip(DOMAINS, np.split(values, [len(self.frames["source"])]), strict=True))

    def assign(self, name: str, values: np.ndarray) -> None:
        """Set a column, from values laid out as `both` gives them."""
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
        users = hash_ids(self.user_ids, self.seed)
        items = hash_ids(self.item_ids[domain], self.seed)
        return mix(purpose, users[self.column(domain, "user")], items[self.column(domain, "item")])

    def user_hashes(self, purpose: int) -> np.ndarray:
        """As `hashes`, for each user."""
        return mix(purpose, hash_ids(self.user_ids, self.seed))

    def record(self, step: str, removed: dict[Domain, int]) -> None:
        """Count the rows that a step removed. One that runs again, as in an iterated core, adds to its entry."""
        entry = next((entry for entry in self.steps if entry["step"] == step), None)
        if entry is None:
            entry = Step(step=step, source=0, target=0)
            self.steps.append(entry)
        for domain, count in removed.items():
            entry[domain] += count

    def remove(self, step: str, doomed: dict[Domain, np.ndarray], may_empty: bool = False) -> int:
        removed = {domain: int(rows.sum()) for domain, rows in doomed.items()}
        self.record(step, removed)
        for domain, rows in doomed.items():
            if rows.any() and rows.all() and not may_empty:
                raise CdrecError(f"No {domain} rows are left after removing {step}.")
            if removed[domain]:
                self.frames[domain] = self.frames[domain][~rows].reset_index(drop=True)
        return sum(removed.values())

    def drop_unused_ids(self) -> None:
        """Drop the users, items and sources that have no rows left."""
        used = self.user_degree("source") + self.user_degree("target") > 0
        self.user_ids = self.user_ids[used]
        user_numbers = np.cumsum(used, dtype=np.int32) - 1
        for domain, frame in self.frames.items():
            used = np.bincount(frame["item"], minlength=len(self.item_ids[domain])) > 0
            self.item_ids[domain] = self.item_ids[domain][used]
            for name, items in self.source_items.items() if domain == "source" else ():
                self.sources[name].n_items = int(used[items].sum())
            item_numbers = np.cumsum(used, dtype=np.int32) - 1
            frame["user"], frame["item"] = user_numbers[frame["user"]], item_numbers[frame["item"]]
        self.sources = {name: source for name, source in self.sources.items() if source.n_items}

    def add_target_items(self, ids: pd.Index) -> None:
        """Add items without rows. They are numbered among the others, or a number would tell which have rows."""
        if len(ids):
            every = self.item_ids["target"].append(ids)
            order = np.argsort(hash_ids(every, self.seed))
            self.item_ids["target"] = every[order]
            self.frames["target"]["item"] = np.argsort(order).astype(np.int32)[self.column("target", "item")]


def _hash_order(columns: list[pd.Series], seed: int, keep_unused: bool = False) -> pd.Index:
    used = [
        column.cat.categories[np.bincount(column.cat.codes, minlength=len(column.cat.categories)) >= (not keep_unused)]
        for column in columns
    ]
    ids = used[0].append(used[1:]).unique()
    return ids[np.argsort(hash_ids(ids, seed))]


def _numbers(column: pd.Series, ids: pd.Index) -> np.ndarray:
    return positions(column.cat.categories, ids)[column.cat.codes]
