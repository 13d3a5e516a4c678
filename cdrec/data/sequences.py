"""Both domains' events as time-ordered sequences. Items are numbered as in `History.pooled`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cdrec.data.arrays import place_in_group
from cdrec.data.history import DOMAINS, History
from cdrec.errors import CdrecError

PADDING = -1
_FOLLOWERS = 5


@dataclass(frozen=True, eq=False)
class Sequences:
    """Users' sequences of items. A whole history is one, unless the dataset was cut into windows."""

    item: np.ndarray  # the sequences, end to end
    user: np.ndarray  # of each sequence, in rising order
    length: np.ndarray

    @classmethod
    def of(cls, history: History) -> Sequences:
        for domain in DOMAINS:
            if np.isnan(history[domain].time).any():
                raise CdrecError(
                    f"A sequence model needs the time of every event, and the {domain} lacks some or all. "
                    "Prepare files with times, with --split next-item."
                )
        events = history.every_event.timeline()
        starts = np.flatnonzero(place_in_group(events.user << 32 | events.sequence) == 0)
        return cls(events.item, events.user[starts], np.diff(starts, append=len(events)))

    @cached_property
    def end(self) -> np.ndarray:
        return np.cumsum(self.length)

    @cached_property
    def sequence_of_event(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.length)), self.length)

    def padded(self, end: np.ndarray, length: np.ndarray) -> np.ndarray:
        """A row for each stretch of `item`, padded on the right to at least one slot."""
        slots = np.arange(max(1, length.max(initial=0)))
        return np.where(slots < length[:, None], self.item.take((end - length)[:, None] + slots, mode="clip"), PADDING)

    def latest(self, users: np.ndarray, most: int) -> np.ndarray:
        """The last events of each user's last sequence. A user without one gets padding alone."""
        if not len(self.item):
            return np.full((len(users), 1), PADDING)
        last = np.searchsorted(self.user, users, side="right") - 1
        return self.padded(self.end[last], np.minimum(self.length[last], most) * (self.user[last] == users))

    def transitions(self, among: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Each item and the one that directly follows it, once the events not `among` these are deleted."""
        kept = np.flatnonzero(np.broadcast_to(among, self.item.shape))
        follows = np.diff(self.sequence_of_event[kept]) == 0
        return self.item[kept[:-1][follows]], self.item[kept[1:][follows]]

    def followers(self, n_items: int) -> sparse.csr_array:
        """Items x items: how often the second came soon after the first. `d` events later, it counts `1/d`."""
        total = sparse.csr_array((n_items, n_items), dtype=np.float32)
        sequence = self.sequence_of_event
        for distance in range(1, _FOLLOWERS + 1):
            first = np.flatnonzero(sequence[distance:] == sequence[:-distance])
            counts = np.full(len(first), 1 / distance, np.float32)
            total += sparse.csr_array((counts, (self.item[first], self.item[first + distance])), total.shape)
        return total
