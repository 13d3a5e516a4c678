"""Each item's nearest items by their common users, found in blocks and kept sparse."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from cdrec.data.hashing import mix
from cdrec.data.history import place_in_group, row_blocks


def nearest_items(
    owned: sparse.csr_array, count: int, similarity: Callable[[sparse.coo_array], np.ndarray], pooled: bool = False
) -> sparse.csr_array:
    """Items x items, with each row's `count` highest similarities. `similarity` gets the numbers of common users."""
    by_item, blocks = owned.T.tocsr(), []
    for block in row_blocks(by_item @ owned.sum(axis=1, dtype=np.int64)):
        together = (by_item[block] @ owned).tocoo()
        row = together.row + block.start
        other = row != together.col
        pairs = sparse.coo_array((together.data[other], (row[other], together.col[other])), (owned.shape[1],) * 2)
        values = similarity(pairs).astype(np.float32)
        best = best_per_row(pairs, count, values, *([lot(pairs)] if pooled else []))
        blocks.append(
            sparse.csr_array((values[best], (pairs.row[best] - block.start, pairs.col[best])), together.shape)
        )
    return sparse.vstack(blocks, format="csr")


def lot(entries: sparse.coo_array) -> np.ndarray:
    """A last merit for pooled items, where the lower column would always be the source's."""
    return (mix(entries.col) >> 1).astype(np.int64)


def best_per_row(entries: sparse.coo_array, count: int, *merits: np.ndarray) -> np.ndarray:
    """Positions of each row's `count` highest entries. Later merits break ties; then the lower column wins."""
    order = np.lexsort((entries.col, *(-merit for merit in reversed(merits)), entries.row))
    return order[place_in_group(entries.row[order]) < count]
