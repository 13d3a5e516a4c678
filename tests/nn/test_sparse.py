"""A sparse matrix survives being stored as tensors."""

import numpy as np
import pytest
from scipy import sparse

from cdrec.nn.sparse import packed, unpacked


@pytest.mark.parametrize("density", [0, 0.3])
def test_matrices_under_two_prefixes_come_back_as_they_were(density):
    matrix = sparse.random_array((7, 5), density=density, format="csr", dtype=np.float32, rng=0)
    matrices = {"a.": matrix, "b.": matrix.T.tocsr()}
    stored = packed(matrices["a."], "a.") | packed(matrices["b."], "b.")
    for prefix, original in matrices.items():
        np.testing.assert_array_equal(unpacked(stored, prefix).toarray(), original.toarray(), strict=True)


def test_a_column_outside_the_matrix_is_refused():
    stored = packed(sparse.eye_array(3, format="csr"))
    stored["indices"][0] = 3
    with pytest.raises(ValueError, match="must be < 3"):
        unpacked(stored)
