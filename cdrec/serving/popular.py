"""What is popular lately, for those of whom a model knows nothing."""

import numpy as np

from cdrec.data.history import Interactions

_LATEST_SHARE = 0.1
_MONTH = 30 * 86_400
_ENOUGH_EVENTS = 1000


def popular_lately(events: Interactions) -> np.ndarray:
    """Each item's recent events, plus a fraction that follows all of its events. Without times, all are recent.

    Recent is the latest tenth of the events, but no more than 30 days once those hold 1,000.
    """
    times = np.sort(events.time[~np.isnan(events.time)])
    if not len(times):
        return events.item_degree.astype(np.float32)
    start = max(np.quantile(times, 1 - _LATEST_SHARE), min(times[-1] - _MONTH, times[-_ENOUGH_EVENTS:][0]))
    recent = events.select(events.time >= start).item_degree
    return (recent + events.item_degree / (events.item_degree.max() + 1)).astype(np.float32)
