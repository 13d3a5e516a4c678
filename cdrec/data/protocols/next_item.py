"""next-item: each user's last two events, in either domain."""

import numpy as np

from cdrec.data.protocols.base import Protocol, require_whole_timelines, steps_from_end_of_both
from cdrec.data.rows import Rows
from cdrec.data.split import Split


class NextItem(Protocol):
    by_time = True
    predicts_next_event = True

    def assign(self, rows: Rows) -> None:
        require_whole_timelines(rows)
        steps = steps_from_end_of_both(rows)
        rows.assign(
            "split", np.select([steps == 0, steps == 1], [Split.TEST, Split.VALID], Split.TRAIN).astype(np.int8)
        )
