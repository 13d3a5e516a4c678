"""Interactions as arrays: the only view of a dataset that models get."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.settings import SEQUENTIAL_SPLITS, SPLITS_WITHOUT_TIME

Domain = Literal["source", "target"]
DOMAINS: tuple[Domain, Domain] = ("source", "target")
TARGET_ONLY: tuple[Domain, ...] = ("target",)
COLD_BELOW = 5  # a user with fewer training interactions in a domain is cold there


@dataclass(frozen=True, eq=False)
class Interactions:
    """Distinct (user, item) pairs of one domain, sorted by user and then by `order`."""

    user: np.ndarray
    item: np.ndarray
    order: np.ndarray  # sorts a user's events in time, across both domains
    time: np.ndarray  # Unix seconds; NaN without times
    n_users: int
    n_items: int
    sequence: np.ndarray | None = None  # numbers a user's windows, where histories were cut into them

    def __len__(self) -> int:
        return len(self.user)

    def select(self, keep: np.ndarray) -> Interactions:
        columns = {name: getattr(self, name) for name in ("user", "item", "order", "time", "sequence")}
        return replace(self, **{name: column[keep] for name, column in columns.items() if column is not None})

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The binary users x items matrix."""
        return binary_matrix(self.user, self.item, (self.n_users, self.n_items))

    @property
    def age(self) -> np.ndarray:
        """0 for a user's latest event, 1 for the one before, and so on."""
        return place_in_group(self.user[::-1])[::-1]

    @cached_property
    def user_degree(self) -> np.ndarray:
        return np.bincount(self.user, minlength=self.n_users)

    @cached_property
    def item_degree(self) -> np.ndarray:
        return np.bincount(self.item, minlength=self.n_items)


@dataclass(frozen=True, eq=False)
class History:
    """The events a model may see. Users are numbered alike in both domains; items are numbered per domain."""

    source: Interactions
    target: Interactions
    user_ids: pd.Index
    source_item_ids: pd.Index
    split: str = "random"  # how the cases to rank were held out
    of_strangers: bool = False  # its users are none of the dataset's, whatever their numbers

    def __getitem__(self, domain: Domain) -> Interactions:
        return self.source if domain == "source" else self.target

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def sequential(self) -> bool:
        """Whether a case is the user's next event, in whichever domain."""
        return self.split in SEQUENTIAL_SPLITS

    @property
    def n_items(self) -> int:
        return self.source.n_items + self.target.n_items

    @cached_property
    def has_times(self) -> bool:
        return not any(np.isnan(self[domain].time).any() for domain in DOMAINS)

    @property
    def by_time(self) -> bool:
        """Whether a user's cases come after that user's other events."""
        return self.split not in SPLITS_WITHOUT_TIME and self.has_times

    @property
    def next_domains(self) -> tuple[Domain, ...]:
        """Those that the split asks about."""
        return DOMAINS if self.sequential and len(self.source) else TARGET_ONLY

    def input_from(self, known: History) -> History:
        """`known`, without its source if this history has none."""
        return known if len(self.source) else known.without_source()

    def without_source(self) -> History:
        return self.without({"source": np.ones(len(self.source), bool)})

    def without(self, doomed: Mapping[Domain, np.ndarray]) -> History:
        source, target = (self[each].select(~doomed[each]) if each in doomed else self[each] for each in DOMAINS)
        return replace(self, source=source, target=target)

    def timeline(self, domains: Sequence[Domain] = DOMAINS) -> Interactions:
        """The domains' events as one, with items numbered as in `pooled`."""
        parts = [self[domain] for domain in domains]
        user, order, time = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("user", "order", "time")
        )
        item = np.concatenate([self[domain].item + self.pooled_items(domains, domain).start for domain in domains])
        window = np.concatenate(
            [np.zeros(len(part), int) if part.sequence is None else part.sequence for part in parts]
        )
        joined = Interactions(user, item, order, time, self.n_users, sum(part.n_items for part in parts), window)
        return joined.select(np.argsort(user << 32 | order))

    def pooled(self, domains: Sequence[Domain]) -> sparse.csr_array:
        """The domains' matrices side by side."""
        return sparse.hstack([self[domain].matrix for domain in domains], format="csr")

    def pooled_items(self, domains: Sequence[Domain], domain: Domain) -> slice:
        """The columns of one domain in `pooled`."""
        first = sum(self[earlier].n_items for earlier in domains[: domains.index(domain)])
        return slice(first, first + self[domain].n_items)


def other_than(domain: Domain) -> Domain:
    return DOMAINS[1 - DOMAINS.index(domain)]


def binary_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Ones at the given positions; a repeated position counts once."""
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
    matrix.data[:] = 1
    return matrix


def place_in_group(groups: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... within each run of equal values."""
    index = np.arange(len(groups))
    starts = np.ones(len(groups), bool)
    starts[1:] = groups[1:] != groups[:-1]
    return index - np.maximum.accumulate(np.where(starts, index, 0))


def stable_sort(sequence: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`sequence` by its rows' 32-bit keys. Sorting packed integers is several times faster than a stable argsort."""
    packed = keys[sequence].astype(np.int64, copy=False) << 32
    packed |= np.arange(len(sequence))
    packed.sort()
    return sequence[packed.astype(np.uint32)]


def row_blocks(costs: np.ndarray, budget: int = 1 << 23) -> list[slice]:
    """Consecutive rows in blocks of about `budget` total cost, so that sparse products stay small."""
    starts = np.flatnonzero(place_in_group(np.cumsum(costs) // budget) == 0).tolist()
    return [slice(start, stop) for start, stop in pairwise([*(starts or [0]), len(costs)])]
