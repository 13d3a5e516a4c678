"""windows: C2DSR's, the end of a user's last window."""

import numpy as np
import pandas as pd

from cdrec.data.protocols.base import Protocol, require_whole_timelines
from cdrec.data.rows import Rows
from cdrec.data.split import Split

_DAY = 86_400
_HASH_PURPOSE = 5


class Windows(Protocol):
    """The split that cuts histories into windows of equal length.

    Windows count from a user's first event. The latest is held out, for validation or for test.
    """

    by_time = True
    predicts_next_event = True
    needs_source = True
    options = ("window_days", "min_window")

    def sequence_numbers(self, user: pd.Series, time: pd.Series) -> np.ndarray:
        elapsed = (time - time.groupby(user).transform("min")).fillna(0)
        return (elapsed // (self.settings.window_days * _DAY)).to_numpy(np.int32)

    def select_rows(self, rows: Rows) -> None:
        require_whole_timelines(rows)
        user = rows.both("user")
        window = self.sequence_numbers(pd.Series(user), pd.Series(rows.both("time")))
        keys, distinct = pd.factorize(user.astype(np.int64) << 32 | window)
        fewest = np.minimum(*(np.bincount(own, minlength=len(distinct)) for own in rows.by_domain(keys).values()))
        is_short = (fewest[keys] < self.settings.min_window) | (np.bincount(keys)[keys] < 2)
        latest = pd.Series(np.where(is_short, -1, window)).groupby(user).transform("max").to_numpy()
        for_test = rows.user_hashes(_HASH_PURPOSE)[user] % 2 == 1
        split = np.select([window != latest, for_test], [Split.TRAIN, Split.TEST_INPUT], Split.VALID_INPUT)
        rows.assign("sequence", window)
        rows.assign("split", split.astype(np.int8))
        rows.remove(f"windows with fewer than {self.settings.min_window} rows of a domain", rows.by_domain(is_short))

    def assign(self, rows: Rows) -> None:
        user = rows.both("user")
        is_last = rows.both("order") == np.bincount(user)[user] - 1
        split = rows.both("split")
        split[is_last & (split == Split.VALID_INPUT)] = Split.VALID
        split[is_last & (split == Split.TEST_INPUT)] = Split.TEST
        rows.assign("split", split)
