"""temporal: 8:1:1 by time, at two moments that cut both domains."""

from collections.abc import Iterator

import numpy as np

from cdrec.data.history import DOMAINS, History
from cdrec.data.protocols.base import Cut, Protocol, require_whole_timelines
from cdrec.data.rows import Rows
from cdrec.data.split import Split
from cdrec.errors import CdrecError

_QUANTILES = [0.8, 0.9]


class Temporal(Protocol):
    by_time = True
    ends_at_one_moment = True

    def assign(self, rows: Rows) -> None:
        require_whole_timelines(rows)
        times = rows.column("target", "time")
        valid_after, test_after = np.quantile(times, _QUANTILES, method="lower")
        # Where many rows share a time, a moment steps back so that rows are left after it.
        test_after = min(test_after, times.max(where=times < times.max(), initial=-np.inf))
        valid_after = min(valid_after, times.max(where=times < test_after, initial=-np.inf))
        if valid_after == -np.inf:
            raise CdrecError("A temporal split needs three different times in the target. Use --split random.")
        rows.assign("split", _periods(rows.both("time"), [valid_after, test_after]))

    def inner_cuts(self, history: History, rng: np.random.Generator) -> Iterator[Cut]:
        moments = np.quantile(history.target.time, _QUANTILES).tolist()
        periods = {domain: _periods(history[domain].time, moments) for domain in DOMAINS}
        for part in (Split.TEST, Split.VALID):
            yield Cut({"target": periods["target"] == part}, {domain: own >= part for domain, own in periods.items()})


def _periods(times: np.ndarray, moments: list[float]) -> np.ndarray:
    """Each time's part: training up to the first moment, validation up to the second, then test."""
    return np.searchsorted(moments, times).astype(np.int8)
