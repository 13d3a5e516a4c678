"""Dense and sparse mass against plain matrix algebra."""

import numpy as np
import pytest
import torch
from helpers import CPU, assert_close
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cdrec.data.arrays import largest_of_rows, sorted_product
from cdrec.graph.mass import Candidates, DenseMass, Edges, SparseMass, total_of
from cdrec.nn.selection import largest


def random_matrix(rng, shape):
    return (rng.random(shape) * (rng.random(shape) < 0.4)).astype(np.float32)


def mass_of(rows, pruned):
    return SparseMass(sparse.csr_array(rows), CPU) if pruned else DenseMass(torch.from_numpy(rows.T.copy()))


@pytest.mark.parametrize("pruned", [False, True])
@given(seed=st.integers(0, 999))
def test_on_a_small_graph_both_kinds_are_exact(pruned, seed):
    rng = np.random.default_rng(seed)
    rows, matrix = random_matrix(rng, (4, 6)), random_matrix(rng, (6, 9))
    edges = Edges(sparse.csr_array(matrix), CPU, pruned)
    mass = mass_of(rows, pruned)
    items = rng.integers(9, size=(4, 5))
    candidates = Candidates(torch.from_numpy(items), 9)
    expected = np.take_along_axis(rows @ matrix, items, 1)
    assert_close(edges.step(mass).at(candidates)[..., 0], expected)
    assert_close(edges.arrivals([mass.squared(), mass], candidates)[..., 1], expected)
    assert_close(mass.shares(2).dense().T, 2 * rows / rows.sum(1, keepdims=True).clip(1e-12))
    assert_close(mass.sum_of(torch.from_numpy(matrix)), rows @ matrix)
    assert_close(
        total_of([mass, mass_of(rows[:1], False), mass_of(rows, True)], pruned, 512).dense().T, 2 * rows + rows[0]
    )
    rows[[0, 2], [5, 1]] = 0
    assert_close(mass.without(np.array([5, -1, 1, -1])).dense().T, rows)


def test_a_pruned_step_follows_the_strongest_edges_of_the_heaviest_nodes():
    edges = Edges(sparse.csr_array([[1.0, 2, 3], [6, 5, 4], [7, 7, 7]]), CPU, pruned=True, fan_out=2)
    assert edges.step(mass_of(np.float32([[10, 100, 1]]), True), reach=2).rows.toarray().tolist() == [[600, 520, 30]]


@given(seed=st.integers(0, 999), count=st.integers(1, 12))
def test_the_largest_of_rows(seed, count):
    rows = random_matrix(np.random.default_rng(seed), (5, 12))
    kept = largest_of_rows(sparse.csr_array(rows), count).toarray()
    assert np.array_equal(kept, rows * (rows >= np.sort(rows)[:, [-count]]))
    rows[:, ::5] = -1
    expected = torch.from_numpy(rows).sort(descending=True, stable=True)
    assert all(
        ours.equal(theirs[:, :count])
        for ours, theirs in zip(largest(torch.from_numpy(rows), count), expected, strict=True)
    )


@pytest.mark.parametrize("density", [0, 0.1, 0.9])
def test_a_sorted_product_is_the_product(density):
    left, right = (sparse.random_array(shape, density=density, format="csr", rng=0) for shape in ((7, 30), (30, 50)))
    right.data -= 0.5
    product = sorted_product(left, right)
    assert product.toarray() == pytest.approx(left.toarray() @ right.toarray(), abs=1e-5)
    assert all((np.diff(row) > 0).all() for row in np.split(product.indices, product.indptr))
