"""cold-item: all rows of some target items, which are ranked among items without rows."""

from collections.abc import Iterator

import numpy as np

from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import History
from cdrec.data.protocols.base import FOLDS, Cut, Protocol, refuse_given_cases
from cdrec.data.rows import Rows
from cdrec.data.split import Split
from cdrec.data.twins import STRICT, Overlap
from cdrec.errors import CdrecError

_HASH_PURPOSE = 7


class ColdItem(Protocol):
    """The split that holds out whole items from the target, and their products from the sources.

    Among all items, having no rows would give the answer away. So only items without rows are ranked.
    """

    holds_out_items = True
    options = ("cold_share",)

    def assign(self, rows: Rows) -> None:
        refuse_given_cases(rows)
        if self.settings.split_source:
            raise CdrecError("--split cold-item holds out target rows alone, so it takes no --split-source.")
        ids = rows.item_ids["target"]
        order = np.argsort(mix(_HASH_PURPOSE, hash_ids(ids, rows.seed)))
        each = round(self.settings.cold_share * len(ids) / 2)
        split = np.full(len(ids), Split.TRAIN, np.int8)
        split[order[:each]] = Split.TEST
        split[order[each : 2 * each]] = Split.VALID
        rows.frames["target"]["split"] = split[rows.column("target", "item")]
        is_held_out = np.zeros(len(rows.item_ids["source"]), bool)
        for name, items in rows.source_items.items():
            is_held_out[items] = _listings_of(split != Split.TRAIN, rows.with_one_source(name))
        rows.frames["source"].loc[is_held_out[rows.column("source", "item")], "split"] = Split.WITHHELD.value

    def inner_cuts(self, history: History, rng: np.random.Generator) -> Iterator[Cut]:
        fold = rng.permutation(history.target.n_items) % FOLDS
        for number in range(FOLDS):
            rows = fold[history.target.item] == number
            cut = Cut({"target": rows}, {"target": rows})
            if history.products is not None:
                products = history.source.n_items + np.flatnonzero(fold == number)
                cut.hidden["source"] = np.isin(history.products, products)[history.source.item]
            yield cut


def _listings_of(is_chosen: np.ndarray, rows: Rows) -> np.ndarray:
    """Which items of the one source are the chosen target items, by their id or as twins under another."""
    (source,) = rows.sources.values()
    overlap = Overlap.of(rows.matrix("source"), rows.matrix("target"), rows.item_ids["source"], rows.item_ids["target"])
    return (overlap.twins(STRICT) + overlap.same_id() * (source.item_ids == "shared")) @ is_chosen > 0
