"""leave-one-out: each user's last two target rows."""

import numpy as np

from cdrec.data.history import DOMAINS
from cdrec.data.protocols.base import Protocol, has_times, hold_out_in_turn, require_times, steps_from_end
from cdrec.data.rows import Rows
from cdrec.data.split import Split


class LeaveOneOut(Protocol):
    by_time = True

    def assign(self, rows: Rows) -> None:
        hold_out_in_turn(rows, lambda domain, free, part: steps_from_end(rows.column(domain, "user")[free]) == 0)
        if has_times(rows, "target"):
            _withhold_later_source_events(rows)


def _withhold_later_source_events(rows: Rows) -> None:
    require_times(rows, "source", "hold out random events with --time-column none")
    source, target = (rows.frames[domain] for domain in DOMAINS)
    held_out = target[target["split"] != Split.TRAIN]
    horizon = np.full(len(rows.user_ids), np.inf)
    np.minimum.at(horizon, held_out["user"].to_numpy(), held_out["order"].to_numpy(float))
    source.loc[(source["order"] > horizon[source["user"]]) & (source["split"] != Split.TEST), "split"] = (
        Split.WITHHELD.value
    )
