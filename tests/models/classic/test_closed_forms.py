"""EASE, GF-CF and RP3beta against hand-worked cases and dense algebra."""

import numpy as np
import pytest
import torch
from helpers import CPU, assert_close, history

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.ease import EASE, Normalisation
from cdrec.models.classic.gfcf import GFCF
from cdrec.models.classic.rp3beta import walk_similarity

TOY = history(np.zeros((3, 1)), [[1, 1, 0], [1, 1, 0], [1, 0, 1]])
SINGLES = history(np.zeros((3, 1)), np.eye(3))


def scores_of(model, data):
    return model.scorer("target", data)(torch.arange(data.n_users))


def ease(data, domains, *settings):
    model = EASE(data, domains, Normalisation(*settings), CPU)
    model.diagonal = model.inverse_diagonal()
    return model


def random_matrix(users, items):
    """With a user and an item that have no rows."""
    matrix = (np.random.default_rng(0).random((users, items)) < 0.2).astype(float)
    matrix[0] = matrix[:, -1] = 0
    return matrix


def test_ease_by_hand():
    weights = scores_of(ease(TOY, TARGET_ONLY, 1, 0, 0, 0), SINGLES)
    assert_close(weights[[0, 1, 0, 1, 0], [1, 0, 2, 2, 0]], [4 / 7, 2 / 3, 3 / 8, -1 / 4, 0])


@pytest.mark.parametrize("shape", [(70, 90), (90, 70)], ids=["among users", "among items"])
def test_ease_equals_the_dense_inverse(shape):
    matrix = random_matrix(*shape)
    of_items = matrix.sum(0)
    gram = matrix.T @ (matrix * matrix.sum(1, keepdims=True).clip(1) ** -0.3)
    inverse = np.linalg.inv(gram + np.diag(2 + of_items * 0.4 / 0.6))
    weights = -((of_items.clip(1)[:, None] / of_items.clip(1)) ** 0.2) * inverse / inverse.diagonal()
    np.fill_diagonal(weights, 0)
    model = ease(history(matrix[:, :20], matrix[:, 20:]), DOMAINS, 2, 0.2, 0.3, 0.4)
    others = np.roll(matrix, 1, axis=1)
    assert_close(scores_of(model, history(others[:, :20], others[:, 20:])), (others @ weights)[:, 20:])


def test_gfcf_by_hand_and_by_a_dense_svd():
    model = GFCF(TOY, TARGET_ONLY, 0.3, CPU)
    model.basis = model.singular_vectors(1)
    assert_close(scores_of(model, SINGLES)[0, 1], 6**-0.5 + 0.3 * 2 / 6)
    matrix = random_matrix(25, 40)
    root = np.sqrt(matrix.sum(0))
    normalised = matrix / np.sqrt(matrix.sum(1, keepdims=True)).clip(1) / root.clip(1)
    basis = np.linalg.svd(normalised)[2][:12].T
    data = history(matrix[:, :10], matrix[:, 10:])
    model = GFCF(data, DOMAINS, 0.3, CPU)
    model.basis = model.singular_vectors(12)
    expected = matrix @ normalised.T @ normalised + 0.3 * (matrix / root.clip(1)) @ basis @ basis.T * root
    assert_close(scores_of(model, data), expected[:, 10:])


def test_rp3beta_by_hand():
    def weights(beta, neighbours=9, scale_rows=False):
        return (
            walk_similarity(TOY, TARGET_ONLY, alpha=1, beta=beta, neighbours=neighbours, scale_rows=scale_rows)
            .toarray()
            .T
        )

    assert weights(0) == pytest.approx(np.array([[0, 1 / 3, 1 / 6], [1 / 2, 0, 0], [1 / 2, 0, 0]]))
    assert weights(1)[0] == pytest.approx([0, 1 / 6, 1 / 6])
    assert weights(0, scale_rows=True)[0] == pytest.approx([0, 2 / 3, 1 / 3])
    pruned = weights(0, neighbours=1)
    assert pruned[0] == pytest.approx([0, 1 / 3, 0]) and sorted(pruned[:, 0]) == [0, 0, 1 / 2]
