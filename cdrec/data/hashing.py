"""Seeded hashes: randomness that depends on what a row holds, not on where it stands in a file."""

import numpy as np
import pandas as pd


def hash_ids(ids: pd.Index, seed: int = 0) -> np.ndarray:
    return mix(pd.util.hash_array(ids.to_numpy(dtype=object), categorize=False), seed)


def mix(*keys: np.ndarray | pd.Series | int) -> np.ndarray:
    """One uint64 from several integers, element by element (the SplitMix64 finaliser, chained)."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = state + np.asarray(key).astype(np.uint64, copy=False)
        state += 0x9E3779B97F4A7C15
        state ^= state >> 30
        state *= 0xBF58476D1CE4E5B9
        state ^= state >> 27
        state *= 0x94D049BB133111EB
        state ^= state >> 31
    return state
