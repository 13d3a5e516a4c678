"""cold-item: all rows of some target items, which are ranked among items without rows."""

import numpy as np

from cdrec.data.hashing import hash_ids, mix
from cdrec.data.protocols.base import Protocol, refuse_given_cases
from cdrec.data.readers.ids import positions
from cdrec.data.rows import Rows
from cdrec.data.split import Split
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
        is_held_out = positions(rows.item_ids["source"], ids[order[: 2 * each]]) >= 0
        for name, source in rows.sources.items():
            is_held_out[rows.source_items[name]] &= source.item_ids == "shared"
        rows.frames["source"].loc[is_held_out[rows.column("source", "item")], "split"] = Split.WITHHELD.value
