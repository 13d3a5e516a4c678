"""BPRMF, ItemKNN, NCF and CDMF against hand-worked cases and plain versions."""

import math
from itertools import combinations

import numpy as np
import pytest
import torch
from helpers import BATCH, BOTH, CPU, HISTORY, SOURCE, assert_close, history, mean_logistic, randomised, scores
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic import neighbours
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.classic.itemknn import ItemKNN, item_similarity
from cdrec.models.classic.ncf import NCF
from cdrec.models.transfer.cdmf import CDMF
from cdrec.models.transfer.conet import CoNet
from cdrec.nn.linear import linear
from cdrec.training.sampling import PooledSampler


def plain_bpr(matrix):
    positive, negative = matrix[BATCH.user[:, None], BATCH.items].unbind(1)
    return -F.logsigmoid(positive - negative).mean()


@pytest.mark.parametrize("outputs", [40, 300])
@pytest.mark.parametrize("shape", [(2000, 50), (400, 5, 50)])
def test_fast_products_match_torchs_in_values_and_gradients(shape, outputs, monkeypatch):
    monkeypatch.setattr("cdrec.nn.linear._ONEDNN_PAYS", torch.backends.mkldnn.is_available())
    x, whole, bias = (torch.randn(size).div(8).requires_grad_() for size in (shape, (outputs, 100), outputs))
    ours = linear(x, whole[:, 50:], bias).relu_()
    theirs = F.linear(x.double(), whole[:, 50:].double(), bias.double()) * (ours > 0)
    weights = torch.randn(ours.shape) / 8
    assert_close(ours, theirs)
    for pair in zip(*(torch.autograd.grad((y * weights).sum(), (x, whole, bias)) for y in (ours, theirs)), strict=True):
        assert_close(*pair)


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
    lots = np.broadcast_to(neighbours.lot(sparse.coo_array(np.ones((1, 9)))), (9, 9))
    np.put_along_axis(similarity, np.lexsort((-lots, -similarity))[:, count:], 0, axis=1)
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


def test_cdmf_ranks_as_the_whole_factorisation_machine():
    model = randomised(CDMF(HISTORY, CPU, dim=3, l2=0))

    def machine(user, item):
        rated = np.flatnonzero(SOURCE[user])
        own = model.users[user] * (user != 3)  # who has no target rows to train it
        features = [own, model.items[item], *(model.source_items[j] / len(rated) for j in rated)]
        return (model.item_bias[item] + sum(first @ second for first, second in combinations(features, 2))).item()

    whole = torch.tensor([[machine(user, item) for item in range(3)] for user in range(4)])
    ours = scores(model)
    assert_close(ours - ours[:, :1], whole - whole[:, :1])
    assert_close(model.loss(BATCH), plain_bpr(whole))
    assert_close(ours[2], model.items @ model.users[2] + model.item_bias)  # no source history
