"""Popularity, BPRMF, ItemKNN, NCF and iALS against plain versions and hand-worked cases."""

import math

import numpy as np
import pytest
import torch
from helpers import (
    BATCH,
    BOTH,
    CPU,
    HISTORY,
    assert_close,
    history,
    mean_logistic,
    randomised,
    scores,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic import neighbours
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.classic.ials import IALS
from cdrec.models.classic.itemknn import ItemKNN, item_similarity
from cdrec.models.classic.least_squares import Objective
from cdrec.models.classic.ncf import NCF
from cdrec.models.classic.popularity import Popularity
from cdrec.models.transfer.conet import CoNet
from cdrec.training.sampling import PooledSampler


def test_popularity_counts_training_users():
    assert scores(Popularity(HISTORY)).tolist() == [[2, 2, 1]] * 4


def plain_bpr(matrix):
    positive, negative = matrix[BATCH.user[:, None], BATCH.items].unbind(1)
    return -F.logsigmoid(positive - negative).mean()


def test_bprmf_starts_at_ln_2_and_ignores_a_shift_of_all_items():
    model = BPRMF(HISTORY, TARGET_ONLY, dim=3, l2=0)
    torch.nn.init.zeros_(model.table)
    assert_close(model.loss(BATCH), math.log(2))
    before = plain_bpr(scores(randomised(model)))
    model.table.data[4:] += torch.randn(3)
    assert_close(model.loss(BATCH), before)


def test_pooled_examples_reach_the_vectors_that_score_them():
    model = randomised(BPRMF(HISTORY, DOMAINS, dim=3, l2=0))
    (batch,) = PooledSampler(HISTORY, DOMAINS, 3)(np.random.default_rng(0), 100, CPU)
    owned = HISTORY.pooled(DOMAINS).toarray()
    pooled = torch.cat([scores(model, domain) for domain in DOMAINS], dim=1)
    assert sorted(zip(batch.user.tolist(), batch.items[:, 0].tolist(), strict=True)) == list(
        map(tuple, np.argwhere(owned))
    )
    assert not owned[batch.user[:, None], batch.items[:, 1:]].any()
    assert ((batch.items < 4) == (batch.items[:, :1] < 4)).all()
    chosen = pooled[batch.user[:, None], batch.items]
    assert_close(model.loss(batch), F.softplus(chosen[:, 1:] - chosen[:, :1]).mean())


def test_itemknn_by_hand():
    known = history(np.zeros((3, 1)), [[1, 1, 0], [1, 1, 0], [1, 0, 1]])
    ab = 2 / math.sqrt(6)
    ac = 1 / math.sqrt(3)
    model = ItemKNN(TARGET_ONLY, item_similarity(known, TARGET_ONLY, neighbours=100, shrinkage=0))
    assert_close(torch.tensor(model.similarity.toarray()), [[0, ab, ac], [ab, 0, 0], [ac, 0, 0]])
    # With one neighbour, a keeps b alone, while c still keeps a.
    pruned = ItemKNN(TARGET_ONLY, item_similarity(known, TARGET_ONLY, neighbours=1, shrinkage=0))
    assert_close(pruned.scorer("target", known)(torch.tensor([2])), [[0, ab, ac]])


@given(arrays(bool, (6, 9)), st.integers(1, 9), st.sampled_from([0, 2.5]))
def test_pooled_itemknn_matches_a_dense_version_in_any_blocks(owned, count, shrinkage):
    known = history(owned[:, :4], owned[:, 4:])
    matrix = owned.astype(np.float32)
    similarity = matrix.T @ matrix / (np.sqrt(np.outer(matrix.sum(0), matrix.sum(0))) + shrinkage + 1e-6)
    np.fill_diagonal(similarity, 0)
    tie_breakers = np.broadcast_to(neighbours.tie_breaker(sparse.coo_array(np.ones((1, 9)))), (9, 9))
    np.put_along_axis(similarity, np.lexsort((-tie_breakers, -similarity))[:, count:], 0, axis=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "_PAIRS_AT_ONCE", 20)
        model = ItemKNN(DOMAINS, item_similarity(known, DOMAINS, neighbours=count, shrinkage=shrinkage))
    assert_close(
        torch.cat([model.scorer(domain, known)(torch.arange(6)) for domain in DOMAINS], 1), matrix @ similarity.T
    )


def test_ncf_is_conet_without_cross_connections():
    conet = randomised(CoNet(HISTORY, dim=2, hidden=(9, 8, 7), l1=0, l2=0))
    ncf = NCF(HISTORY, DOMAINS, dim=2, hidden=(9, 8, 7), l2=0)
    ncf.users = conet.users
    ncf.items = conet.items
    ncf.towers.update(zip(DOMAINS, conet.towers, strict=True))
    for cross in conet.cross:
        torch.nn.init.zeros_(cross)
    for domain in DOMAINS:
        assert_close(scores(ncf, domain), scores(conet, domain))
    assert_close(ncf.loss(BOTH), sum(mean_logistic(scores(conet, domain), BOTH[domain]) for domain in DOMAINS))


def test_ncfs_source_loss_reaches_the_users_and_nothing_of_the_target():
    model = randomised(NCF(HISTORY, DOMAINS, dim=2, hidden=(9, 8), l2=0))
    model.loss({"source": BOTH["source"]}).backward()
    assert model.users.grad.any()
    assert all(parameter.grad is None for name, parameter in model.named_parameters() if "target" in name)


@pytest.mark.parametrize("dim", [2, 6, 40])
@pytest.mark.parametrize("domains", [TARGET_ONLY, DOMAINS])
def test_ials_solves_the_normal_equations_and_reports_the_objective(dim, domains):
    rng = np.random.default_rng(0)
    data = history(*(rng.random((25, 18)) < rng.random((25, 1)) ** 2 for _ in DOMAINS))
    owned = data.pooled(domains).toarray()
    model = IALS(data, domains, Objective(0.2, 0.1, 0.5), dim=dim, device=CPU)

    def penalties(matrix):
        return 0.1 * (matrix.sum(1) + 0.2 * matrix.shape[1]) ** 0.5

    def solve(matrix, others):
        systems = [others.T * (row + 0.2) @ others for row in matrix] + penalties(matrix)[:, None, None] * np.eye(dim)
        return np.linalg.solve(systems, (matrix @ others)[..., None])[..., 0]

    users = model.users.detach().double().numpy()
    losses = []
    for _ in range(3):
        users = solve(owned, items := solve(owned.T, users))
        losses.append(model.solve_epoch())
    predicted = users @ items.T
    assert_close(model.users @ model.items.T, predicted)
    error = (owned * (predicted - 1) ** 2).sum() + 0.2 * (predicted**2).sum()
    penalty = penalties(owned) @ (users**2).sum(1) + penalties(owned.T) @ (items**2).sum(1)
    assert losses[-1] == pytest.approx((error + penalty) / owned.sum(), rel=1e-4)
    assert losses == sorted(losses, reverse=True)
