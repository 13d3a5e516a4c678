"""Each item's nearest items by their common users, found in blocks and kept sparse."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from cdrec.data.arrays import place_in_group, row_blocks, stable_sort
from cdrec.data.hashing import mix

_PAIRS_AT_ONCE = 1 << 19


def nearest_items(
    owned: sparse.csr_array,
    count: int,
    similarity: Callable[[sparse.coo_array], np.ndarray],
    pooled: bool = False,
    user_weights: np.ndarray | None = None,
) -> sparse.csr_array:
    """A matrix of items x items with each item's `count` highest similarities.

    `similarity` gets the numbers of common users, or the sums of their `user_weights`.
    """
    by_item = owned.T.tocsr()
    weighted = owned if user_weights is None else (owned * user_weights[:, None]).tocsr()
    blocks = []
    for block in row_blocks(by_item @ owned.sum(axis=1, dtype=np.int64), _PAIRS_AT_ONCE):
        together = (by_item[block] @ weighted).tocoo()
        row = together.row + block.start
        other = row != together.col
        pairs = sparse.coo_array((together.data[other], (row[other], together.col[other])), (owned.shape[1],) * 2)
        values = similarity(pairs).astype(np.float32)
        best = best_per_row(pairs, count, values, *([tie_breaker(pairs)] if pooled else []))
        blocks.append(
            sparse.csr_array((values[best], (pairs.row[best] - block.start, pairs.col[best])), together.shape)
        )
    return sparse.vstack(blocks, format="csr")


def tie_breaker(entries: sparse.coo_array) -> np.ndarray:
    """A hash of each entry's column, to break ties.

    Among pooled items, the lower column would always be the source's.
    """
    return (mix(entries.col) >> 40).astype(np.float32)


def best_per_row(entries: sparse.coo_array, count: int, *criteria: np.ndarray) -> np.ndarray:
    """Positions of each row's `count` highest entries. Later criteria break ties; then the lower column wins."""
    order = np.arange(entries.nnz)
    for keys in (entries.col, *map(_falling, reversed(criteria)), entries.row):
        order = stable_sort(order, keys)
    return order[place_in_group(entries.row[order]) < count]


def _falling(criterion: np.ndarray) -> np.ndarray:
    """Integer sort keys that rise as the criterion, in single precision, falls."""
    bits = (np.float32(0) - criterion.astype(np.float32)).view(np.int32)
    return bits ^ (bits >> 31 & 0x7FFFFFFF)
