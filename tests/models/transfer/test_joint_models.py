"""CLFM, DTCDR, DeepAPF, NATR and CDRIB against plain versions that take one pair of a user and an item at a time."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import BATCH, BOTH, CPU, HISTORY, SOURCE, TARGET, assert_close, logistic, mean_logistic, randomised, scores
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from cdrec.data.history import DOMAINS
from cdrec.errors import CdrecError
from cdrec.models.transfer.cdrib import CDRIB
from cdrec.models.transfer.clfm import CLFM
from cdrec.models.transfer.deepapf import DeepAPF
from cdrec.models.transfer.dtcdr import DTCDR
from cdrec.models.transfer.natr import NATR, more_shared
from cdrec.models.transfer.variational import Depth

MATRICES = {"source": np.array(SOURCE), "target": np.array(TARGET)}
WITH_PRODUCTS = replace(HISTORY, products=np.array([5, 1, 6, 3]))  # source items 0 and 2 are target items 1 and 2


def table_of(score, domain):
    users, items = MATRICES[domain].shape
    return torch.stack([score(domain, user, item) for user in range(users) for item in range(items)]).view(users, -1)


def assert_scores_and_loss(model, score, weights):
    tables = {domain: table_of(score, domain) for domain in DOMAINS}
    for domain in DOMAINS:
        assert_close(scores(model, domain), tables[domain])
    expected = sum(
        weight * mean_logistic(tables[each], BOTH[each]) for each, weight in zip(DOMAINS, weights, strict=True)
    )
    assert_close(model.loss(BOTH), expected)


@pytest.mark.parametrize("shared", [0, 2, 3])
def test_clfm(shared):
    model = randomised(CLFM(HISTORY, dim=3, shared=shared, source_weight=0.3, l2=0))

    def score(domain, user, item):
        own = model.users[domain][user]
        return torch.cat([model.shared @ own, model.own[domain] @ own]) @ model.items[domain][item]

    assert_scores_and_loss(model, score, (0.3, 0.7))


def test_dtcdr_takes_the_maximum_for_shared_users_and_products_alone():
    model = randomised(DTCDR(WITH_PRODUCTS, dim=3, hidden=(4, 2), dropout=0, source_weight=0.3, l2=0))
    rows_of_user = [[0, 4], [1, 5], [6], [3]]
    rows_of_item = {"source": [[0, 5], [1], [2, 6], [3]], "target": [[4], [0, 5], [2, 6]]}

    def score(domain, user, item):
        x = torch.cat([model.users[rows_of_user[user]].amax(0), model.items[rows_of_item[domain][item]].amax(0)])
        first, second, last = model.towers[domain]
        return last(second(first(x).relu()).relu())[0]

    assert_scores_and_loss(model, score, (0.3, 0.7))


@pytest.mark.parametrize("block", [12, 1 << 20])
def test_deepapf_gives_only_shared_users_the_shared_vector(block, monkeypatch):
    monkeypatch.setattr("cdrec.models.transfer.deepapf.PAIR_BLOCK", {"cpu": block})
    model = randomised(DeepAPF(HISTORY, dim=3, l2=0))
    source, target, shared = model.users.split(4)
    inner, _, outer = model.attention

    def score(domain, user, item):
        vector = model.items[domain][item]
        own = (source if domain == "source" else target)[user]
        both = torch.stack([shared[user], own] if user < 2 else [target[2] if user == 2 else source[3]])
        weights = (F.relu((both * vector) @ inner.weight.T + inner.bias) @ outer.weight[0]).softmax(0)
        return model.output @ (weights @ both * vector)

    assert_scores_and_loss(model, score, (1, 1))


@pytest.mark.parametrize("shared", ["items", "users"])
def test_natr_attends_to_known_source_vectors_and_not_to_the_example(shared):
    source = torch.randn(8, 3)
    model = NATR(WITH_PRODUCTS, source, shared, max_history=50, l2=0)
    frozen = model.source.clone()
    randomised(model).source.data = frozen

    def score(user, item, without=(-1, -1)):
        if shared == "items":
            own, other = model.users[user], model.items[item]
            rows = [row for each, row in ((1, 4), (2, 6)) if TARGET[user][each] and each != without[1]]
        else:
            other, own = model.users[user], model.items[item]
            rows = [each for each in (0, 1, 3) if TARGET[each][item] and each != without[0]]
        if not rows:
            return own @ other
        vectors = model.transfer(source[rows])
        moved = (F.relu(own * vectors) @ model.attention.weight[0]).softmax(0) @ vectors
        gate = torch.stack([model.gate(F.relu(each * other))[0] for each in (moved, own)]).softmax(0)[0]
        return (gate * moved + (1 - gate) * own) @ other

    assert_close(scores(model), table_of(lambda _, user, item: score(user, item), "target"))
    examples = zip(BATCH.user.tolist(), BATCH.items.tolist(), strict=True)
    losses = [
        logistic(score(user, item, (user, items[0])), item == items[0]) for user, items in examples for item in items
    ]
    assert_close(model.loss(BATCH), sum(losses) / 6)


def test_natr_reads_whichever_of_items_and_users_covers_more_rows():
    every_product = replace(HISTORY, products=np.array([4, 5, 6, 3]))
    assert [more_shared(each, ("items", "users")) for each in (HISTORY, every_product)] == ["users", "items"]
    with pytest.raises(CdrecError, match="NATR needs items with"):
        more_shared(HISTORY, ("items",))


def plain_bottleneck(encoder, matrix):
    """The outputs of all blocks, and the last one's distribution."""
    back, out = (F.normalize(torch.tensor(each).float(), p=1) for each in (matrix, matrix.T))
    layers = [encoder.table]
    for block in encoder.blocks:
        returned = F.leaky_relu(block.back(back @ F.leaky_relu(block.out(out @ layers[-1]), 0.1)), 0.1)
        heads = [join(torch.cat([x, layers[-1]], 1)) for join, x in zip(block.joins, returned.split(2, 1), strict=True)]
        layers.append(heads[0].relu() if len(heads) == 1 else heads[0])
    return torch.cat(layers[1:], 1), Normal(heads[0], 0.1 + 0.9 * F.softplus(heads[1]))


def test_cdrib_knows_a_user_by_the_other_domain(monkeypatch):
    model = randomised(CDRIB(HISTORY, Depth(2, 3, 0), CPU, beta=1.5, kl_weight=0.1)).eval()
    users = {domain: plain_bottleneck(model.users[domain], MATRICES[domain]) for domain in DOMAINS}
    items = {domain: plain_bottleneck(model.items[domain], MATRICES[domain].T) for domain in DOMAINS}
    source, target = (users[domain][0] for domain in DOMAINS)
    known = {"source": torch.cat([target[:3], source[3:]]), "target": torch.cat([source[:2], target[2:3], source[3:]])}

    def critic(user, other):
        return model.critic(torch.cat([source[user], target[other]]))[0]

    drawn = [(0, 1, 1), (1, 0, 1)]  # a user, a false source user and a false target user
    monkeypatch.setattr(torch, "randint", lambda *_, **__: torch.tensor(drawn).T)
    loss = sum(F.relu(0.3 - critic(u, u) + each) for u, s, t in drawn for each in (critic(s, u), critic(u, t))) / 2
    for domain in DOMAINS:
        matrix = known[domain] @ items[domain][0].T
        assert_close(scores(model, domain), matrix)
        of_users, of_items = (kl_divergence(each[domain][1], Normal(0, 1)).sum(1).mean() for each in (users, items))
        loss = loss + 2 * mean_logistic(matrix, BOTH[domain]) + 0.1 * (1.5 * of_users + of_items)
    assert source.shape == (4, 6)
    assert_close(model.loss(BOTH), loss)
