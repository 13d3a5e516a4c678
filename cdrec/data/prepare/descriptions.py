"""Decide which of a dataset's items a file describes, and which items without events it adds."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cdrec.data.content.columns import ALWAYS, LISTS, OPTIONAL
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.readers.asins import with_leading_zeros
from cdrec.data.readers.ids import item_numbers, positions
from cdrec.data.rows import Rows
from cdrec.errors import CdrecError
from cdrec.spelling import suggestion

logger = logging.getLogger(__name__)

_TARGET = 0  # the target's id space
_ANY = -1
_MOST_NEW_ITEMS = 5  # for each item with events, above which a table is taken to be of a far larger catalogue
_MOST_FOREIGN = 0.05  # of a table's known items, that only a source has, in a table of the target's


@dataclass(frozen=True, eq=False)
class Described:
    """The rows of one file, as `Descriptions.rows` has them."""

    origin: str
    rows: pd.DataFrame
    domain: str | None = None  # the source or target that the user gave it for
    has_global_ids: bool = False  # they are ASINs
    may_add_items: bool = False  # without being asked to
    favours_target: bool = False  # an id that several domains use is the target's, however the file fits


class IdSpaces:
    """Groups of domains within which an id means one product. Items are numbered as in `History.pooled`."""

    def __init__(self, rows: Rows, target_name: str) -> None:
        numbers = [number * (each.item_ids == "separate") for number, each in enumerate(rows.sources.values(), 1)]
        sizes = [*(each.n_items for each in rows.sources.values()), len(rows.item_ids["target"])]
        self.ids = rows.item_ids["source"].append(rows.item_ids["target"])
        self.space = np.repeat([*numbers, _TARGET], sizes)
        self.is_joined = np.repeat([*(each.joined for each in rows.sources.values()), True], sizes)
        self.target_names = {"target", target_name.casefold()}
        self.names = dict.fromkeys(self.target_names, _TARGET)
        self.names |= dict(zip(map(str.casefold, rows.sources), numbers, strict=True))
        if len(numbers) == 1:
            self.names.setdefault("source", numbers[0])

    @cached_property
    def may_collide(self) -> np.ndarray:
        """Which items have an id that another space uses too."""
        first = positions(self.ids, self.ids)
        return np.isin(first, first[self.space != self.space[first]])

    def labels(self, file: Described) -> pd.Series:
        """The domain that is stated for each row, in lower case; empty where none is."""
        if file.domain and file.domain.casefold() not in self.names:
            raise CdrecError(
                f"{file.origin} is given for {file.domain!r}, which is no domain. {suggestion(file.domain, self.names)}"
            )
        labels = pd.Series(file.domain or file.rows.get("domain", ""), file.rows.index, "str").str.casefold()
        return labels if labels.isin(self.names).any() else pd.Series("", file.rows.index, "str")

    def rows_for_items(self, file: Described) -> np.ndarray:
        """The row that describes each item, or -1. An id of several spaces goes to the one that the file fits best."""
        labels = self.labels(file)
        stated = labels.map(self.names | {"": _ANY}).to_numpy()
        ids = with_leading_zeros(self.ids) if file.has_global_ids else self.ids
        found = np.full(len(ids), -1)
        fit = {}
        for space in np.unique(self.space):
            own = np.flatnonzero(self.space == space)
            first = positions(ids[own], ids[own])  # several sources can have one id
            usable = np.flatnonzero(np.isin(stated, [space, _ANY]))[::-1]  # of an item's rows, the first wins
            numbers = item_numbers(file.rows["item"].iloc[usable], ids[own])
            of_first = np.full(len(own), -1)
            of_first[numbers[numbers >= 0]] = usable[numbers >= 0]
            found[own] = of_first[first]
            matches = np.count_nonzero(of_first >= 0)
            fit[space] = matches / (len(usable) + len(np.unique(first)) - matches)
        order = sorted(fit, key=lambda space: (file.favours_target and space != _TARGET, -fit[space]))
        is_taken = np.zeros(len(file.rows), bool)
        for space in [] if file.has_global_ids else order:
            own = np.flatnonzero((self.space == space) & (found >= 0))
            is_doubled = is_taken[found[own]]
            is_taken[found[own]] = True
            found[own[is_doubled]] = -1
        return found


def new_items(rows: Rows, files: list[Described], target_name: str) -> pd.Index:
    """The ids of the items without events that join the target's catalogue."""
    choice = rows.settings.new_items
    if choice == "none" or (choice == "auto" and rows.settings.min_item > 1):
        return rows.item_ids["target"][:0]
    spaces = IdSpaces(rows, target_name)
    is_own = spaces.is_joined | ((spaces.space == _TARGET) & spaces.ids.isin(rows.item_ids["target"]))
    added = []
    for file in files:
        if not (file.may_add_items or choice == "all"):
            continue
        found = spaces.rows_for_items(file)
        is_foreign = np.isin(np.arange(len(file.rows)), found[~is_own])
        labels = spaces.labels(file)
        is_of_target = labels.isin(spaces.target_names).to_numpy()
        if not labels.any() and is_foreign.sum() <= _MOST_FOREIGN * len(np.unique(found[found >= 0])):
            is_of_target = ~is_foreign
        # Where items have titles, a row without one is more likely a spreadsheet's total.
        content = file.rows.filter(["title"] if "title" in file.rows else ALWAYS + OPTIONAL)
        ids = file.rows["item"][is_of_target & content.notna().any(axis=1)]
        read = with_leading_zeros(rows.target_ids_read) if file.has_global_ids else rows.target_ids_read
        added.append(ids[item_numbers(ids, read) < 0])
    ids = pd.Index(pd.concat(added or [pd.Series(dtype="str")]).unique(), dtype="str")
    if choice == "auto" and len(ids) > _MOST_NEW_ITEMS * len(rows.item_ids["target"]):
        logger.warning(
            f"{len(ids):,} described items have no events, and are left out. To add them, give --new-items all."
        )
        return ids[:0]
    return ids


def report_unplaced(rows: Rows, files: list[Described], added: pd.Index) -> None:
    """For an update, whose few rows seldom show their domain: say what became of the items without events."""
    ids = rows.item_ids["source"].append(rows.item_ids["target"])
    may_be_foreign = not all(source.joined for source in rows.sources.values())
    for file in files:
        items = file.rows["item"]
        if len(left_out := items[item_numbers(items, ids) < 0]):
            logger.warning(
                f"{len(left_out):,} items of {file.origin} have no events, and are not added, such as "
                f"{left_out.iloc[0]!r}. If they are the target's, give --meta target=FILE."
            )
        if may_be_foreign and not file.domain and "domain" not in file.rows and len(new := items[items.isin(added)]):
            logger.warning(
                f"{len(new):,} items of {file.origin} have no events, and are taken for the target's, such as "
                f"{new.iloc[0]!r}. If they are a source's, give --meta NAME=FILE."
            )


def item_tables(rows: Rows, files: list[Described], target_name: str) -> dict[Domain, pd.DataFrame]:
    """Each domain's items with their content. A later file's title, text or vector wins, and lists add up."""
    spaces = IdSpaces(rows, target_name)
    items = pd.DataFrame({"id": spaces.ids})
    titled_by = np.full(len(items), -1)
    for number, file in enumerate(files):
        found = spaces.rows_for_items(file)
        if (found < 0).all() and not file.has_global_ids:
            raise CdrecError(f"{file.origin} describes none of the dataset's items. Is it of other data?")
        own = file.rows.reset_index(drop=True).reindex(found).reset_index(drop=True)
        if "title" in own and file.may_add_items and not spaces.labels(file).any():
            is_guess = spaces.may_collide & own["title"].notna().to_numpy()
            if len(rivals := titled_by[is_guess & (titled_by >= 0) & (own["title"] != items.get("title")).to_numpy()]):
                raise CdrecError(
                    f"{files[rivals[0]].origin} and {file.origin} give other titles to the same ids, which several "
                    f"domains use. Say whose each is, as in --meta {target_name}=FILE."
                )
            titled_by[is_guess] = number
        for column in own.filter(ALWAYS + OPTIONAL):
            earlier = items.get(column)
            if earlier is not None and column in LISTS:
                own[column] = pd.Series(list(map(_united, earlier, own[column], strict=True)), dtype=object)
            items[column] = own[column] if earlier is None else own[column].fillna(earlier)
    for column in ALWAYS + OPTIONAL:
        values = items.pop(column) if column in items else pd.Series(None, items.index, object)
        if column in ALWAYS or values.notna().any():
            is_text = column in ("title", "text")
            items[column] = (
                values.astype("str").fillna("") if is_text else values.astype(object).where(values.notna(), None)
            )
    if "vector" in items and items["vector"].dropna().map(len).nunique() > 1:
        raise CdrecError("The files of --vectors have vectors of different lengths.")
    n_source = len(rows.item_ids["source"])
    return dict(zip(DOMAINS, (items[:n_source], items[n_source:].reset_index(drop=True)), strict=True))


def _united(*lists: object) -> list[str] | None:
    return list(dict.fromkeys(entry for each in lists if isinstance(each, list) for entry in each)) or None
