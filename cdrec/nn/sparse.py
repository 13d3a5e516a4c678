"""Sparse matrices as named tensors, which a run can store."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


def packed(matrix: sparse.csr_array, prefix: str = "") -> dict[str, Tensor]:
    """A CSR matrix's arrays and shape, as tensors whose names start with `prefix`."""
    parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": np.array(matrix.shape)}
    return {prefix + name: torch.from_numpy(part) for name, part in parts.items()}


def unpacked(tensors: Mapping[str, Tensor], prefix: str = "") -> sparse.csr_array:
    """The CSR matrix that `packed` stored under `prefix`."""
    data, indices, indptr, shape = (tensors[prefix + name].numpy() for name in ("data", "indices", "indptr", "shape"))
    matrix = sparse.csr_array((data, indices, indptr), tuple(shape))
    matrix.check_format()
    return matrix
