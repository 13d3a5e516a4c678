"""Sampled negatives: distinct, never an item of the user, and fixed by the dataset alone."""

import numpy as np

from cdrec.data.hashing import mix
from cdrec.data.history import Interactions


class Negatives:
    """The sampler of each test case's negatives.

    Draws come from a hash of the case, so they do not depend on the model, the device or the block size.
    """

    def __init__(self, owned: Interactions, count: int, seed: int, closed: np.ndarray | tuple[()] = ()) -> None:
        self.owned = owned
        self.count = count
        self.seed = seed
        self._is_closed = np.isin(np.arange(owned.n_items), closed)
        self._scarce = owned.n_items < 4 * (count + owned.user_degree.max() + len(closed))

    def draw(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Negatives, a row for each case. Where there are too few, the case's own item fills the row."""
        keys = mix(self.seed, self.count, users, items)[:, None]
        rows, owned = self.owned.of_users(users)
        if not self._scarce:
            return self._redraw_until_valid(keys, rows, owned)
        is_barred = np.tile(self._is_closed, (len(users), 1))
        is_barred[rows, owned] = True
        drawn = mix(keys + np.arange(self.owned.n_items, dtype=np.uint64))
        chosen = np.argsort(np.where(is_barred, np.iinfo(np.uint64).max, drawn), axis=1)[:, : self.count]
        return np.where(np.take_along_axis(is_barred, chosen, axis=1), items[:, None], chosen)

    def _redraw_until_valid(self, keys: np.ndarray, rows: np.ndarray, owned: np.ndarray) -> np.ndarray:
        """`rows` and `owned` are the cases' users' events."""
        slots = keys + np.arange(self.count, dtype=np.uint64)
        chosen = np.zeros(slots.shape, np.int32)
        invalid = np.ones(slots.shape, bool)
        own_pairs = rows << 32 | owned
        while invalid.any():
            chosen[invalid] = (mix(slots[invalid]) >> 32) * self.owned.n_items >> 32
            slots += self.count
            chosen.sort(axis=1)
            invalid = self._is_closed.take(chosen)
            invalid[:, 1:] |= chosen[:, 1:] == chosen[:, :-1]
            pairs = (np.arange(len(chosen))[:, None] << 32 | chosen).ravel()
            places = pairs.searchsorted(own_pairs).clip(max=len(pairs) - 1)
            invalid.flat[places[pairs[places] == own_pairs]] = True
        return chosen.astype(np.int64)
