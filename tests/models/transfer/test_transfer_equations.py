"""The cross-domain baselines against plain versions and hand-worked cases."""

from itertools import combinations

import numpy as np
import pytest
import torch
from helpers import (
    BATCH,
    BOTH,
    CPU,
    HISTORY,
    SOURCE,
    TARGET,
    assert_close,
    assert_same_loss,
    dense_adjacency,
    dense_sym,
    fit,
    history,
    logistic,
    mean_logistic,
    randomised,
    scores,
)
from plain_models import PlainDisenCDR, PlainPPGN, aggregate, unicdr_loss
from torch.nn import functional as F

from cdrec.data.history import DOMAINS
from cdrec.models.base import UserPairs
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.transfer.bitgcf import BiTGCF
from cdrec.models.transfer.cdmf import CDMF
from cdrec.models.transfer.cmf import CMF
from cdrec.models.transfer.conet import CoNet
from cdrec.models.transfer.disencdr import DisenCDR
from cdrec.models.transfer.emcdr import EMCDR
from cdrec.models.transfer.ppgn import PPGN
from cdrec.models.transfer.unicdr import UniCDR
from cdrec.models.transfer.unicdr_histories import UserHistories
from cdrec.models.transfer.variational import Depth

PAIRS = UserPairs(
    torch.tensor([0, 2]),
    torch.tensor([[[3, 1], [0, 2]], [[0, 0], [2, 1]]]),
    torch.tensor([[[0.0, 1], [1, 0]], [[1, 0], [0, 1]]]),
    torch.tensor([[[1.0], [0.25]], [[0], [1]]]),
)


def test_cmf_without_the_source_is_logistic_matrix_factorisation():
    model = randomised(CMF(HISTORY, dim=3, source_weight=0, norm_penalty=0))
    loss = model.loss(BOTH)
    loss.backward()
    assert_close(loss, mean_logistic(model.users @ model.items["target"].T, BATCH))
    assert not model.items["source"].grad.any()


def test_cmf_weights_the_source_and_penalises_unsquared_norms():
    model = randomised(CMF(HISTORY, dim=3, source_weight=0.3, norm_penalty=0.5))

    def part(domain):
        users = BOTH[domain].user.repeat_interleave(2)
        items = BOTH[domain].items.flatten()
        norms = (model.users[users].norm() + model.items[domain][items].norm()) / len(users)
        return mean_logistic(model.users @ model.items[domain].T, BOTH[domain]) + 0.5 * norms

    assert_close(model.loss(BOTH), 0.3 * part("source") + 0.7 * part("target"))


def conet_logits(model, user, source_item, target_item):
    """An item of None is a zero vector."""
    source, target = (
        torch.cat([model.users[user], torch.zeros(2) if item is None else model.items[domain][item]])
        for domain, item in (("source", source_item), ("target", target_item))
    )
    *hidden, (source_output, target_output) = zip(*model.towers, strict=True)
    for index, (source_layer, target_layer) in enumerate(hidden):
        cross = model.cross[index] if index < 2 else torch.zeros_like(source_layer.weight)
        source, target = (source_layer(source) + cross @ target).relu(), (target_layer(target) + cross @ source).relu()
    return source_output(source)[0], target_output(target)[0]


@pytest.mark.parametrize("hidden", [(9,), (9, 8), (9, 8, 7)])
def test_conet_scores_with_each_users_last_item_in_the_other_domain(hidden):
    model = randomised(CoNet(HISTORY, dim=2, hidden=hidden, l1=0, l2=0))
    target = [
        [conet_logits(model, user, last, item)[1].item() for item in range(3)]
        for user, last in enumerate([2, 1, None, 3])
    ]
    source = [
        [conet_logits(model, user, item, last)[0].item() for item in range(4)]
        for user, last in enumerate([0, 2, 1, None])
    ]
    assert_close(scores(model), target)
    assert_close(scores(model, "source"), source)


@pytest.mark.parametrize("block", [1, 40, 130])
def test_pairwise_scores_do_not_depend_on_the_block(block, monkeypatch):
    model = randomised(CoNet(HISTORY, dim=2, hidden=(9, 8), l1=0, l2=0))
    expected = scores(model)
    monkeypatch.setattr("cdrec.models.layers.PAIR_BLOCK", {"cpu": block})
    assert_close(scores(model), expected)


def test_conet_loss():
    model = randomised(CoNet(HISTORY, dim=2, hidden=(9, 8, 7), l1=0.1, l2=0))
    first, second, third, fourth = (
        conet_logits(model, *example) for example in [(0, 3, 0), (0, 1, 2), (2, None, 2), (2, None, 1)]
    )
    source = (logistic(first[0], 0) + logistic(second[0], 1)) / 2
    target = (
        0.25 * (logistic(first[1], 1) + logistic(second[1], 0)) + logistic(third[1], 0) + logistic(fourth[1], 1)
    ) / 2.5
    assert_close(model.loss(PAIRS), source + target + 0.1 * sum(cross.abs().sum() for cross in model.cross))


def test_conet_without_cross_connections_is_a_plain_mlp():
    model = randomised(CoNet(HISTORY, dim=2, hidden=(9, 8, 7), l1=0, l2=0)).requires_grad_(False)
    for cross in model.cross:
        cross.zero_()
    layer = torch.cat([model.users[:, None].expand(-1, 3, -1), model.items["target"].expand(4, -1, -1)], dim=2)
    *hidden, output = model.towers[1]
    for linear in hidden:
        layer = linear(layer).relu()
    model.items["source"].normal_()
    assert_close(scores(model), output(layer)[..., 0])


def ppgn(graph_widths):
    return randomised(PPGN(HISTORY, CPU, dim=3, graph_widths=graph_widths, hidden=(9, 8), dropout=0.5)).eval()


def test_ppgn_rows_sum_to_one():
    assert_close(ppgn((4,)).graph.average(torch.ones(11, 1)), torch.ones(11, 1))


@pytest.mark.parametrize(("graph_widths", "reaches"), [((4,), False), ((4, 4), True)])
def test_ppgn_carries_a_source_item_to_a_target_item_in_two_layers(graph_widths, reaches):
    model = ppgn(graph_widths)
    model.encode(torch.tensor([8])).sum().backward()  # target item 0 shares user 0 with source item 0, in row 4
    assert bool(model.table.grad[4].any()) == reaches


def test_ppgn_scores_and_loss():
    model = ppgn((4, 2))
    with_loops = dense_adjacency(np.hstack([SOURCE, TARGET])).float() + torch.eye(11)
    layers = [model.table]
    for linear in model.convolutions:
        layers.append(F.leaky_relu(linear(with_loops / with_loops.sum(1, keepdim=True) @ layers[-1]), 0.2))
    nodes = torch.cat(layers, dim=1)
    expected = {}
    for domain, items in (("source", nodes[4:8]), ("target", nodes[8:])):
        first, second, output = model.towers[domain]
        joined = torch.cat([nodes[:4, None].expand(-1, len(items), -1), items.expand(4, -1, -1)], dim=2)
        expected[domain] = output(second(first(joined).relu()).relu())[..., 0]
        assert_close(scores(model, domain), expected[domain])
    source, target = expected.values()
    source_loss = (logistic(source[0, 3], 0) + 5 * logistic(source[0, 1], 1)) / 2
    target_loss = (5 * logistic(target[[0, 2], [0, 1]], 1).sum() + logistic(target[[0, 2], [2, 2]], 0).sum()) / 4
    assert_close(model.loss(PAIRS), source_loss + target_loss)
    assert_same_loss(model, model.loss(PAIRS), PlainPPGN(model, HISTORY).loss(PAIRS))


def bitgcf():
    return randomised(BiTGCF(HISTORY, CPU, dim=3, layers=2, retention=0.8, dropout=0.5, l2=0.1)).eval()


def test_bitgcf_transfer():
    a, b = torch.randn(2, 4, 3)
    assert_close(torch.stack(bitgcf().transfer(a, a)), torch.stack([a, a]))
    new_a, new_b = bitgcf().transfer(a, b)
    assert_close(new_a[0], 0.775 * a[0] + 0.225 * b[0])  # three source items and one target item
    assert_close(new_b[0], 0.475 * a[0] + 0.525 * b[0])
    assert_close(new_b[2], b[2])  # absent from the source
    assert_close(new_a[3], a[3])  # absent from the target


def test_bitgcf_scores_and_loss():
    model = bitgcf()
    layer = [model.tables[domain].double() for domain in ("source", "target")]
    outputs = [[nodes] for nodes in layer]
    for _ in range(2):
        messages = [dense_sym(matrix) @ nodes for matrix, nodes in zip((SOURCE, TARGET), layer, strict=True)]
        layer = [nodes + message + message * nodes for nodes, message in zip(layer, messages, strict=True)]
        for user, share in ((0, 3 / 4), (1, 1 / 3)):
            a, b = (nodes[user].clone() for nodes in layer)
            mixed = share * a + (1 - share) * b
            layer[0][user] = (mixed + 0.8 * a + 0.2 * b) / 2
            layer[1][user] = (mixed + 0.8 * b + 0.2 * a) / 2
        outputs = [[*blocks, F.normalize(nodes)] for blocks, nodes in zip(outputs, layer, strict=True)]
    loss = 0
    for (domain, batch), blocks in zip(BOTH.items(), outputs, strict=True):
        users = torch.cat(blocks, dim=1)[:4]
        items = torch.cat(blocks, dim=1)[4:]
        assert_close(scores(model, domain)[:2], users[:2] @ items.T)
        size = (users[batch.user].square().sum() + items[batch.items].square().sum()) / (2 * len(batch.user))
        loss += mean_logistic(users @ items.T, batch) + 0.1 * size
    assert_same_loss(model, model.loss(BOTH), loss)


def test_bitgcf_on_the_target_alone_has_no_transfer():
    sizes = {"dim": 3, "layers": 2, "retention": 0.8, "dropout": 0, "l2": 0}
    model = randomised(BiTGCF(HISTORY, CPU, **sizes, domains=("target",))).eval()
    layers = [model.tables["target"].double()]
    for _ in range(2):
        message = dense_sym(TARGET) @ layers[-1]
        layers.append(layers[-1] + message + message * layers[-1])
    users, items = torch.cat([layers[0], *map(F.normalize, layers[1:])], dim=1).tensor_split([4])
    assert_close(scores(model), users @ items.T)
    assert_same_loss(model, model.loss(BATCH), mean_logistic(users @ items.T, BATCH))


def plain_bpr(matrix):
    positive, negative = matrix[BATCH.user[:, None], BATCH.items].unbind(1)
    return -F.logsigmoid(positive - negative).mean()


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


def test_emcdr_recovers_a_linear_map_and_serves_new_users_by_it():
    data = history(np.ones((4, 4)), TARGET)
    source, target = (randomised(BPRMF(data, (domain,), dim=2, l2=0)) for domain in DOMAINS)
    target.table.data[:3] = source.table.data[:3] @ (matrix := torch.tensor([[1.0, 2], [-1, 0.5]]))
    model = EMCDR(data, source, target, hidden=0)
    model.maps = "cold"
    optimizer = torch.optim.LBFGS(model.map.parameters(), max_iter=100, tolerance_change=1e-14)

    def closure():
        optimizer.zero_grad()
        (loss := model.loss((torch.arange(3),))).backward()
        return loss

    optimizer.step(closure)
    assert_close(scores(model), source.table[:4] @ matrix @ target.table[4:].T)


def test_emcdr_leaves_the_factorisations_and_warm_users_alone(small):
    model, trainer = fit("emcdr", small, epochs=2)
    assert all(trainer.weights["map"][f"{each}.table"].equal(trainer.weights[each]["table"]) for each in DOMAINS)
    users = torch.arange(len(small.users))
    ours, own = (each.scorer("target", trainer.history)(users) for each in (model, model.target))
    assert np.array_equal((ours == own).all(1), trainer.history.target.user_degree > 0)


def disencdr(layers=2):
    return randomised(DisenCDR(HISTORY, Depth(3, layers, 0), CPU, beta=0.7, kl_weight=0.5))


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_disencdr(layers, monkeypatch):
    model = disencdr(layers)
    plain = PlainDisenCDR(model, HISTORY, noise=lambda like: 0.4)
    monkeypatch.setattr(torch, "randn_like", lambda like: torch.full_like(like, 0.4))
    assert_same_loss(model, model.loss(BOTH), plain.loss(BOTH))
    users, items = plain.specific("target")
    assert_close(scores(model), (users.mean * torch.tensor([[1], [1], [1], [0]]) + plain.shared().mean) @ items.mean.T)


def test_disencdrs_warm_up_trains_only_the_specific_encoders():
    model = disencdr()
    model.is_warm = False
    model.loss(BOTH).backward()
    for name, parameter in model.named_parameters():
        assert (parameter.grad is None) == ("shared" in name or "auxiliary" in name)


@pytest.mark.parametrize("weighting", ["attention", "mean"])
def test_unicdr(weighting):
    model = randomised(
        UniCDR(HISTORY, CPU, dim=3, weighting=weighting, own_share=0.3, prediction_weight=0.4, dropout=0)
    )
    batch = {"source": BOTH["source"], "target": type(BATCH)(BATCH.user[1:], BATCH.items[1:])}
    torch.manual_seed(1)
    ours = model.loss(batch)
    torch.manual_seed(1)
    assert_same_loss(model, ours, unicdr_loss(model, batch))

    def of(name, user, items):
        is_real = torch.ones(1, len(items), dtype=torch.bool)
        return aggregate(model.aggregators[name], [user], model.items[None, items], is_real)[0]

    vectors = [of("target", 1, [5, 6]) + of("shared", 1, [1, 5, 6]), of("shared", 3, [2, 3])]
    assert_close(scores(model)[[1, 3]], torch.stack(vectors) @ model.items[4:].T)


def test_unicdrs_masks_are_subsets_without_the_positive():
    owned = np.arange(30) < np.array([0, 1, 2, 7, 11, 12, 30])[:, None]
    rows = history(owned, owned).target
    histories = UserHistories(rows, 100, CPU)
    histories.shuffle(np.random.default_rng(0))
    user = torch.from_numpy(rows.user)
    item = torch.from_numpy(rows.item)
    for one, positive, items, is_real in zip(user, item, *histories.masked(user, item), strict=True):
        shown = set((items[is_real] - 100).tolist())
        assert len(shown) == [0, 0, 1, 6, 9, 10, 10][one]
        assert shown <= set(np.flatnonzero(owned[one])) - {positive.item()}
