"""A dataset's items by their ids and attributes, indexed once so that a request costs only its own ids."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd

from cdrec.data.content.columns import entries
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain, item_ranges
from cdrec.data.readers.columns import plain_name
from cdrec.data.readers.ids import other_spellings
from cdrec.data.readers.item_tables import CATEGORY_NAMES
from cdrec.data.readers.items import Items, listed_ids, read_items
from cdrec.errors import CdrecError, NoRowsError
from cdrec.serving.tables import ListTables
from cdrec.spelling import suggestion

logger = logging.getLogger(__name__)

_CATEGORY = "category"


@dataclass(frozen=True)
class ItemFilter:
    """The items that a list may hold."""

    allowed: Items | None = None
    exclude: Items | None = None
    where: Mapping[str, object] | None = None  # an attribute's value, or several of which any will do
    encoding: str | None = None  # of the files

    def __bool__(self) -> bool:
        return self.allowed is not None or self.exclude is not None or bool(self.where)


class Catalogue:
    """The items of all domains. A place is a source or, as the last one, the target."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        ranges = item_ranges(dataset.source_sizes)
        facts = [dataset.provenance["source_facts"][name] for name in ranges]
        self.ids, self.titles = (
            {domain: dataset.items[domain][column].to_numpy(object) for domain in DOMAINS} for column in ("id", "title")
        )
        source_ids, target_ids = (self.ids[domain] for domain in DOMAINS)
        self._numbers = [{source_ids[item]: item for item in range(own.start, own.stop)} for own in ranges.values()]
        self._numbers.append({id_: item for item, id_ in enumerate(target_ids)})
        self._is_target = np.arange(len(ranges) + 1) == len(ranges)
        self._has_own_ids = np.array([*(each["item_ids"] == "separate" for each in facts), False])
        self.labels = {"source": ~self._is_target, "target": self._is_target}  # the places that a domain's name means
        self.labels[(dataset.provenance["reading"]["target_domain"] or "target").casefold()] = self._is_target
        self.labels |= dict(zip(map(str.casefold, ranges), np.eye(len(ranges) + 1, dtype=bool), strict=False))
        # A mere cross-listing is one item, whichever domain a row names.
        self._are_apart = self._has_own_ids.any() or any(each["joined"] for each in facts)

    def tables(self, domain: Domain, first: str) -> ListTables:
        return ListTables(self.ids[domain], self.titles[domain], first)

    def has(self, id_: str) -> bool:
        return any(id_ in own for own in self._numbers)

    def numbers(self, ids: Sequence[str]) -> np.ndarray:
        """Each id's item number in each place, or -1, as ids x places."""
        numbers = self._verbatim(ids)
        if len(lacking := (numbers.max(1) < 0).nonzero()[0]):
            for spellings in other_spellings(pd.Index([ids[each] for each in lacking], dtype="str")):
                numbers[lacking] = np.maximum(numbers[lacking], self._verbatim(spellings.tolist()))
        return numbers

    def _verbatim(self, ids: Sequence[str]) -> np.ndarray:
        return np.array([list(map(own.get, ids, repeat(-1))) for own in self._numbers], np.int64).T

    def locate(
        self, ids: Sequence[str], labels: Sequence[str] | None, asked: Domain, must_be_plain: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each id is the target's, and its number in its domain; -1 if it is unknown.

        A product of several domains counts in the one that is `asked` for, which keeps it out of the list. An id of
        several items needs a label, or unless it `must_be_plain` goes the same way.
        """
        numbers = self.numbers(ids)
        if labels is not None and self._are_apart:
            anywhere = np.ones_like(self._is_target)
            numbers[~np.array([self.labels.get(each.casefold(), anywhere) for each in labels])] = -1
        has = numbers >= 0
        if must_be_plain and has.sum(1).max() > 1:
            self._require_one_meaning(ids, has)
        place = (has * (1 + (self._is_target == (asked == "target")))).argmax(1)
        return self._is_target[place], numbers[np.arange(len(place)), place]

    def _require_one_meaning(self, ids: Sequence[str], has: np.ndarray) -> None:
        if (is_ambiguous := has[:, self._has_own_ids].sum(1) + has[:, ~self._has_own_ids].any(1) > 1).any():
            raise CdrecError(
                f"{ids[is_ambiguous.argmax()]!r} is the id of one item in a source and of another elsewhere. Give the "
                "history as a table whose domain column says target or the source: "
                f"{', '.join(self.dataset.source_sizes)}."
            )

    def listings(self, ids: Sequence[str], own_domain: Domain, own: np.ndarray, domain: Domain) -> np.ndarray:
        """The items of `domain` that are the same products as some items, as those x places; -1 where none is."""
        numbers = self.numbers(ids)
        is_own = (numbers == own[:, None]) & self.labels[own_domain]
        is_same = is_own | (~self._has_own_ids & (is_own & ~self._has_own_ids).any(1, keepdims=True))
        return np.where(is_same & self.labels[domain], numbers, -1)

    def is_open(self, domain: Domain, chosen: ItemFilter) -> np.ndarray:
        """Which of the domain's items pass the filter."""
        is_open = np.ones(len(self.dataset.items[domain]), bool)
        if chosen.allowed is not None:
            is_open &= self._allowed(read_items(chosen.allowed, chosen.encoding), domain)
        if chosen.exclude is not None:
            is_open &= ~self._among(self.numbers(self.ids_in(chosen.exclude, chosen.encoding)), domain)
        if not isinstance(chosen.where, Mapping | None):
            raise CdrecError('where takes attributes and their values, as in {"brand": "Acme"}.')
        for name, values in (chosen.where or {}).items():
            is_open &= self._having(str(name), listed_ids(values), domain)
        return is_open

    def ids_in(self, source: Items, encoding: str | None = None) -> list[str]:
        """As `read_items`, but a text is one id, unless no item has it and it names a file or looks as if it did."""
        if isinstance(source, str) and (
            self.has(source.strip()) or not (Path(source).suffix[1:].isalpha() or Path(source).is_file())
        ):
            return listed_ids(source)
        try:
            return read_items(source, encoding)
        except NoRowsError as error:
            logger.warning(f"{error} Nothing is excluded.")
            return []

    def _among(self, numbers: np.ndarray, domain: Domain) -> np.ndarray:
        numbers = numbers[:, self.labels[domain]]
        is_among = np.zeros(len(self.dataset.items[domain]), bool)
        is_among[numbers[numbers >= 0]] = True
        return is_among

    def _allowed(self, ids: list[str], domain: Domain) -> np.ndarray:
        numbers = self.numbers(ids)
        unknown = np.flatnonzero(numbers[:, self.labels[domain]].max(1) < 0)
        if ids and len(unknown) == len(ids):
            raise CdrecError(
                f"None of the allowed ids, such as {ids[0][:60]!r}, is an item of the {domain}, whose ids look like "
                f"{self.ids[domain][0]!r}. Give one id on each line, or a table with a column named item."
            )
        if len(unknown):
            logger.warning(f"The {domain} lacks {len(unknown):,} of the allowed ids, such as {ids[unknown[0]][:60]!r}.")
        return self._among(numbers, domain)

    def _having(self, name: str, values: list[str], domain: Domain) -> np.ndarray:
        attributes = self.attributes[domain]
        if (by_value := attributes.get(_attribute_key(name))) is None:
            advice = suggestion(name, attributes) if attributes else "They have none. Prepare the data with --meta."
            raise CdrecError(f"The {domain}'s items have no attribute {name!r}. {advice}")
        has = np.zeros(len(self.dataset.items[domain]), bool)
        for value in values:
            if (items := by_value.get(value.casefold())) is None:
                logger.warning(f"No item of the {domain} has the {name} {value[:60]!r}.")
            else:
                has[items] = True
        return has

    @cached_property
    def attributes(self) -> dict[Domain, dict[str, dict[str, list[int]]]]:
        """Each domain's items by an attribute's name and value, whatever their case. Categories are one attribute."""
        found: dict[Domain, dict[str, dict[str, list[int]]]] = {domain: {} for domain in DOMAINS}
        for domain, table in self.dataset.items.items():
            pairs = pd.concat([f"{_CATEGORY}=" + entries(table, "categories"), entries(table, "attributes")])
            items = pairs.index.to_numpy()
            for pair, rows in pairs.groupby(pairs.to_numpy()).indices.items():
                name, _, value = str(pair).partition("=")
                by_value = found[domain].setdefault(_attribute_key(name), {})
                by_value.setdefault(value.casefold(), []).extend(items[rows].tolist())
        return found


def _attribute_key(name: str) -> str:
    return _CATEGORY if CATEGORY_NAMES.fullmatch(plain_name(name)) else plain_name(name)
