"""temporal: 8:1:1 by time, at two moments that cut both domains."""

import numpy as np

from cdrec.data.protocols.base import QUANTILES, Protocol, periods, require_whole_timelines
from cdrec.data.rows import Rows
from cdrec.errors import CdrecError


class Temporal(Protocol):
    by_time = True
    ends_at_one_moment = True

    def assign(self, rows: Rows) -> None:
        require_whole_timelines(rows)
        times = rows.column("target", "time")
        valid_after, test_after = np.quantile(times, QUANTILES, method="lower")
        # Where many rows share a time, a moment steps back so that rows are left after it.
        test_after = min(test_after, times.max(where=times < times.max(), initial=-np.inf))
        valid_after = min(valid_after, times.max(where=times < test_after, initial=-np.inf))
        if valid_after == -np.inf:
            raise CdrecError("A temporal split needs three different times in the target. Use --split random.")
        rows.assign("split", periods(rows.both("time"), [valid_after, test_after]))
