"""Array operations on rows that are sorted into groups."""

from copy import copy
from itertools import pairwise

import numpy as np
from scipy import sparse


def binary_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Ones at the given positions; a repeated position counts once."""
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
    matrix.data[:] = 1
    return matrix


def from_rows(columns: np.ndarray, values: np.ndarray, width: int) -> sparse.csr_array:
    """The matrix whose rows have these columns and values, equally many each."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return narrowed(sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), width)))


def narrowed(matrix: sparse.csr_array) -> sparse.csr_array:
    """The matrix with 32-bit indices. In a product, scipy would copy the other matrix's to match wider ones."""
    if matrix.indices.dtype == np.int32 and matrix.dtype == np.float32:
        return matrix
    return sparse.csr_array((matrix.data, *sparse.safely_cast_index_arrays(matrix)), matrix.shape, dtype=np.float32)


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """A matrix with the same entries' places, which the two then share. It skips scipy's checks of those."""
    other = copy(matrix)
    other.data = values
    return other


def rows_of(matrix: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """`matrix[rows]`. For a single row, scipy's indexing would take longer than most steps of a walk."""
    if len(rows) != 1:
        return matrix[rows]
    start, stop = matrix.indptr[rows[0] : rows[0] + 2]
    ends = np.array([0, stop - start], matrix.indptr.dtype)
    return sparse.csr_array((matrix.data[start:stop], matrix.indices[start:stop], ends), (1, matrix.shape[1]))


def place_in_group(groups: np.ndarray) -> np.ndarray:
    """Each entry's place within its run of equal values: 0, 1, 2, ..."""
    index = np.arange(len(groups))
    starts = np.ones(len(groups), bool)
    starts[1:] = groups[1:] != groups[:-1]
    return index - np.maximum.accumulate(np.where(starts, index, 0))


def stable_sort(sequence: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`sequence` by its rows' 32-bit keys. Sorting packed integers is several times faster than a stable argsort."""
    packed = keys[sequence].astype(np.int64, copy=False) << 32
    packed |= np.arange(len(sequence))
    packed.sort()
    return sequence[packed.astype(np.uint32)]


def row_blocks(costs: np.ndarray, budget: int = 1 << 23) -> list[slice]:
    """Consecutive rows in blocks of about `budget` total cost, so that sparse products stay small."""
    starts = np.flatnonzero(place_in_group(np.cumsum(costs) // budget) == 0).tolist()
    return [slice(start, stop) for start, stop in pairwise([*(starts or [0]), len(costs)])]


def largest_of_rows(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """The matrix with at most the `count` largest entries of each row."""
    lengths = np.diff(matrix.indptr)
    if not len(long_rows := np.flatnonzero(lengths > count)):
        return matrix
    keep = np.repeat(lengths <= count, lengths)
    for start, stop in zip(matrix.indptr[long_rows].tolist(), matrix.indptr[long_rows + 1].tolist(), strict=True):
        keep[start:stop][matrix.data[start:stop].argpartition(-count)[-count:]] = True
    starts = np.append(0, np.minimum(lengths, count).cumsum()).astype(matrix.indptr.dtype)
    kept = np.flatnonzero(keep)  # a mask without pattern is slow to index by
    return sparse.csr_array((matrix.data.take(kept), matrix.indices.take(kept), starts), matrix.shape)


def sorted_product(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """`left @ right` in float32, with sorted indices.

    scipy adds into a table of all columns. With very many that misses the cache, and sorting the terms is quicker.
    """
    picked = right[left.indices]
    terms = np.empty(picked.nnz, [("value", "<f4"), ("column", "<i4")])  # which order by column, as integers
    np.multiply(picked.data, left.data.repeat(np.diff(picked.indptr)), out=terms["value"])
    terms["column"] = picked.indices
    starts = picked.indptr[left.indptr]
    keys = terms.view("<i8")
    for start, stop in pairwise(starts.tolist()):
        keys[start:stop].sort()
    product = sparse.csr_array((terms["value"].copy(), terms["column"].copy(), starts), (left.shape[0], right.shape[1]))
    product.has_sorted_indices = True
    product.sum_duplicates()
    return product
