"""What is known of some users at the moment that they are to get recommendations."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from cdrec.data.arrays import narrowed, rows_of, with_values
from cdrec.data.history import History


@dataclass(frozen=True, eq=False)
class Queries:
    """Users' events as the input of walks, a row for each user. Items are numbered as in `History.pooled`."""

    user: np.ndarray
    places: sparse.csr_array  # 1 for the user's latest item, 2 for the one before, and so on
    pause: np.ndarray  # seconds between the latest two events; NaN without them
    all_counts: sparse.csr_array  # the events of every user of the history on each item
    node: np.ndarray  # the user's number in the training rows, which no walk may pass through; -1 for a new user

    @classmethod
    def of(cls, history: History) -> Queries:
        events = history.timeline()
        times = np.full((history.n_users, 2), np.nan)
        age = events.age
        shape = (history.n_users, history.n_items)
        times[events.user[age < 2], age[age < 2]] = events.time[age < 2]
        places = sparse.csr_array((age.astype(np.float32) + 1, (events.user, events.item)), shape)
        counts = with_values(places, np.ones_like(places.data))
        if history.with_repeats:
            events = history.with_repeats.timeline()
            counts = sparse.csr_array((np.ones(len(events), np.float32), (events.user, events.item)), shape)
        user = np.arange(history.n_users)
        node = np.full_like(user, -1) if history.of_new_users else user
        return cls(user, narrowed(places), times[:, 0] - times[:, 1], counts, node)

    def __getitem__(self, rows: np.ndarray) -> Queries:
        return Queries(self.user[rows], rows_of(self.places, rows), self.pause[rows], self.all_counts, self.node[rows])

    @property
    def counts(self) -> sparse.csr_array:
        """Each user's events on each item."""
        return rows_of(self.all_counts, self.user)

    def event_by_event(self) -> Queries:
        """One user's query as a row for each event alone, in the order of `places.indices`."""
        places = self.places
        rows = np.zeros(self.places.nnz, int)
        alone = sparse.csr_array((places.data, places.indices, np.arange(places.nnz + 1)), (len(rows), places.shape[1]))
        return replace(self[rows], places=alone)

    def weights(self, recency: float = 1) -> sparse.csr_array:
        """The users x items weights of the events, each of which counts `recency` times as much as the next."""
        return with_values(self.places, np.maximum(recency ** (self.places.data - 1), np.float32(1e-6)))
