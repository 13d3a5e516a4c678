"""random: 8:1:1 of the target's rows."""

import numpy as np

from cdrec.data.history import Domain
from cdrec.data.protocols.base import Protocol, hold_out_in_turn
from cdrec.data.rows import Rows
from cdrec.data.split import Split

_SHARES = {Split.TEST: 1 / 10, Split.VALID: 1 / 9}  # of the rows that are left
_HASH_PURPOSES = {"source": 3, "target": 4}


class Random(Protocol):
    def assign(self, rows: Rows) -> None:
        def lowest_hashes(domain: Domain, free: np.ndarray, part: Split) -> np.ndarray:
            return np.argsort(rows.hashes(domain, _HASH_PURPOSES[domain])[free])[: round(_SHARES[part] * len(free))]

        hold_out_in_turn(rows, lowest_hashes)
