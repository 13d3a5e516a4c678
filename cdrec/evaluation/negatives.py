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
        self.closed = np.asarray(closed, int)
        self._scarce = owned.n_items < 4 * (count + owned.user_degree.max() + len(closed))

    def draw(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Negatives, a row for each case. Where there are too few, the case's own item fills the row."""
        keys = mix(self.seed, self.count, users, items)[:, None]
        owned = self.owned.matrix[users].astype(bool).toarray()
        owned[:, self.closed] = True
        if not self._scarce:
            return self._redraw_until_valid(keys, owned)
        shuffled = np.where(owned, np.iinfo(np.uint64).max, mix(keys + np.arange(owned.shape[1], dtype=np.uint64)))
        chosen = np.argsort(shuffled, axis=1)[:, : self.count]
        return np.where(np.take_along_axis(owned, chosen, axis=1), items[:, None], chosen)

    def _redraw_until_valid(self, keys: np.ndarray, owned: np.ndarray) -> np.ndarray:
        slots = keys + np.arange(self.count, dtype=np.uint64)
        chosen = np.zeros(slots.shape, np.int32)
        invalid = np.ones(slots.shape, bool)
        while invalid.any():
            chosen[invalid] = (mix(slots[invalid]) >> 32) * owned.shape[1] >> 32
            slots += self.count
            chosen.sort(axis=1)
            invalid = np.take_along_axis(owned, chosen, axis=1)
            invalid[:, 1:] |= chosen[:, 1:] == chosen[:, :-1]
        return chosen.astype(np.int64)
