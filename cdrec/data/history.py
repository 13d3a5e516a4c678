"""Interactions as arrays: the only view of a dataset that models get."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.arrays import binary_matrix, place_in_group

if TYPE_CHECKING:
    from cdrec.data.protocols.base import Protocol

Domain = Literal["source", "target"]
DOMAINS: tuple[Domain, Domain] = ("source", "target")
TARGET_ONLY: tuple[Domain, ...] = ("target",)
COLD_BELOW = 5  # a user with fewer training interactions in a domain is cold there


@dataclass(frozen=True, eq=False)
class Interactions:
    """One domain's events, sorted by user and then by `order`. A pair repeats only in `History.every_event`."""

    user: np.ndarray
    item: np.ndarray
    order: np.ndarray  # the place among the user's events of all domains
    time: np.ndarray  # Unix seconds; NaN without times
    n_users: int
    n_items: int
    sequence: np.ndarray | None = None  # numbers a user's windows, where histories were cut into them

    def __len__(self) -> int:
        return len(self.user)

    def select(self, keep: np.ndarray) -> Interactions:
        columns = {name: getattr(self, name) for name in ("user", "item", "order", "time", "sequence")}
        return replace(self, **{name: column[keep] for name, column in columns.items() if column is not None})

    @property
    def pairs(self) -> np.ndarray:
        """A key for each event's user and item."""
        return self.user << 32 | self.item

    def distinct(self) -> Interactions:
        """The latest event of each pair."""
        return self.select(~pd.Index(self.pairs).duplicated(keep="last"))

    def within(self, items: slice) -> Interactions:
        """The events of a stretch of the items, which are then numbered from 0."""
        own = self.select((self.item >= items.start) & (self.item < items.stop))
        return replace(own, item=own.item - items.start, n_items=items.stop - items.start)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The binary users x items matrix."""
        return binary_matrix(self.user, self.item, (self.n_users, self.n_items))

    def of_users(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These users' events: for each its user's place in `users`, and its item. User -1 has none."""
        if len(users) == 1:  # as in most requests
            start, stop = self.user.searchsorted((users[0], users[0] + 1))
            return np.zeros(stop - start, np.int64), self.item[start:stop]
        counts = self.user_degree[users] * (users >= 0)
        places = np.arange(len(users)).repeat(counts)
        return places, self.item[np.arange(len(places)) + (self._ends[users] - counts.cumsum())[places]]

    @cached_property
    def _ends(self) -> np.ndarray:
        return self.user_degree.cumsum()

    @property
    def age(self) -> np.ndarray:
        """Each event's place from its user's end: 0 for the latest, 1 for the one before, and so on."""
        return place_in_group(self.user[::-1])[::-1]

    @cached_property
    def user_degree(self) -> np.ndarray:
        return np.bincount(self.user, minlength=self.n_users)

    @cached_property
    def item_degree(self) -> np.ndarray:
        return np.bincount(self.item, minlength=self.n_items)


@dataclass(frozen=True, eq=False)
class History:
    """The events that a model may see. Users are numbered alike in all domains.

    `source` holds all sources as one, with their items numbered one source after another. `sources` has them apart.
    """

    source: Interactions
    target: Interactions
    user_ids: pd.Index
    source_item_ids: pd.Index
    source_sizes: Mapping[str, int]  # each source's number of items, by name
    protocol: Protocol  # how the cases to rank were held out
    of_new_users: bool = False  # its users are none of the dataset's, whatever their numbers
    products: np.ndarray | None = None  # each source item's product, as its first item in `pooled`, the target's first
    with_repeats: History | None = None  # the same with every event, where the dataset keeps repeats

    @cached_property
    def sources(self) -> dict[str, Interactions]:
        """Each source's events, with its own items numbered from 0."""
        return {name: self.source.within(items) for name, items in item_ranges(self.source_sizes).items()}

    @property
    def every_event(self) -> History:
        """This history with the repeats of each pair, where the dataset keeps them."""
        return self.with_repeats or self

    def distinct(self) -> History:
        """The latest event of each pair, as models read a history. `every_event` leads back to all."""
        if not self.protocol.keeps_repeats:
            return self
        return replace(self, source=self.source.distinct(), target=self.target.distinct(), with_repeats=self)

    def barred(self, domain: Domain) -> Interactions:
        """The items that leave their users' lists: what they have, unless the dataset keeps repeats."""
        return self[domain].select(np.zeros(0, int)) if self.protocol.keeps_repeats else self[domain]

    def closed(self, domain: Domain) -> np.ndarray:
        """The items that are ranked for no case: under a split that holds out items, all that have rows."""
        return np.flatnonzero(self[domain].item_degree * (self.protocol.holds_out_items and domain == "target"))

    def __getitem__(self, domain: Domain) -> Interactions:
        return self.source if domain == "source" else self.target

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return self.source.n_items + self.target.n_items

    @cached_property
    def shared_users(self) -> np.ndarray:
        """The users with rows in both domains."""
        return np.flatnonzero((self.source.user_degree > 0) & (self.target.user_degree > 0))

    @cached_property
    def has_times(self) -> bool:
        return not any(np.isnan(self[domain].time).any() for domain in DOMAINS)

    @property
    def by_time(self) -> bool:
        """Whether a user's cases come after that user's other events."""
        return self.protocol.by_time and self.has_times

    @property
    def next_domains(self) -> tuple[Domain, ...]:
        """The domains that the split asks about, and that have rows here."""
        return self.protocol.case_domains if len(self.source) else TARGET_ONLY

    def input_from(self, known: History) -> History:
        """`known`, without its source if this history has none."""
        return known if len(self.source) else known.without_source()

    def of_one(self, user: int, left_out: Sequence[int] = (-1,)) -> History:
        """One user's events as a new user's: a copy for each item of `pooled` that is to be left out, or -1."""
        copies = {}
        for domain in DOMAINS:
            events = self.every_event[domain]
            own = np.arange(*np.searchsorted(events.user, [user, user + 1]))
            pooled = events.item[own] + self.pooled_items(DOMAINS, domain).start
            copy, row = np.nonzero(np.array(left_out)[:, None] != pooled)
            copies[domain] = replace(events.select(own[row]), user=copy, n_users=len(left_out))
        return self.with_new_users(copies["source"], copies["target"], pd.RangeIndex(len(left_out))).distinct()

    def with_new_users(self, source: Interactions, target: Interactions, ids: pd.Index) -> History:
        """A history of other users' events on the same items. It needs `distinct` if they hold repeats."""
        return replace(self, source=source, target=target, user_ids=ids, of_new_users=True, with_repeats=None)

    def without_source(self) -> History:
        return replace(self.without({"source": np.ones(len(self.source), bool)}), products=None)

    def without(self, doomed: Mapping[Domain, np.ndarray]) -> History:
        """A copy without the marked rows, and without their repeats."""
        if whole := self.with_repeats:
            repeats = {each: np.isin(whole[each].pairs, self[each].pairs[rows]) for each, rows in doomed.items()}
            return whole.without(repeats).distinct()
        source, target = (self[each].select(~doomed[each]) if each in doomed else self[each] for each in DOMAINS)
        return replace(self, source=source, target=target).without_gaps()

    def without_gaps(self) -> History:
        """A copy whose `order` counts these events alone. Gaps in it would tell how many a user has held out."""
        room = np.zeros(self.n_users + 1, np.int64)
        for domain in DOMAINS:
            np.maximum.at(room, self[domain].user + 1, self[domain].order + 1)
        first = np.cumsum(room)
        slots = [first[self[domain].user] + self[domain].order for domain in DOMAINS]
        taken = np.zeros(first[-1] + 1, np.int64)
        taken[np.concatenate(slots) + 1] = 1
        before = np.cumsum(taken)
        source, target = (
            replace(self[domain], order=before[own] - before[first[self[domain].user]])
            for domain, own in zip(DOMAINS, slots, strict=True)
        )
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


def item_ranges(sizes: Mapping[str, int]) -> dict[str, slice]:
    """Where each source's items stand among those of all sources."""
    return {
        name: slice(*ends) for name, ends in zip(sizes, pairwise(accumulate(sizes.values(), initial=0)), strict=True)
    }


def other_than(domain: Domain) -> Domain:
    return DOMAINS[1 - DOMAINS.index(domain)]
