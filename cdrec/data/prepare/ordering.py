"""The order of each user's events across both domains."""

import numpy as np
import pandas as pd

from cdrec.data.arrays import place_in_group, stable_sort
from cdrec.data.history import DOMAINS
from cdrec.data.rows import Rows

_FOR_TIES = 1  # and the next number for the target


def order_events(rows: Rows) -> None:
    """Number each user's events across both domains, and sort the frames by user and that number."""
    user = rows.both("user")
    time = rows.both("time")
    columns = rows.frames["target"].columns
    if rows.settings.ties == "hash":
        sequence = np.argsort(
            np.concatenate([rows.hashes(domain, _FOR_TIES + side) for side, domain in enumerate(DOMAINS)])
        )
    else:
        sequence = np.argsort(rows.both("place")) if "place" in columns else np.arange(len(user))
    sequence = stable_sort(sequence, _dense_ranks(np.nan_to_num(time, nan=-np.inf, neginf=-np.inf)))
    if "sequence" in columns:
        sequence = stable_sort(sequence, rows.both("sequence"))
    sequence = stable_sort(sequence, user)
    order = place_in_group(user[sequence]).astype(np.int32)
    n_source = len(rows.frames["source"])
    for domain, mine, first in zip(DOMAINS, (sequence < n_source, sequence >= n_source), (0, n_source), strict=True):
        rows.frames[domain] = (
            rows.frames[domain].take(sequence[mine] - first).reset_index(drop=True).assign(order=order[mine])
        )


def _dense_ranks(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, sort=True)[0]
