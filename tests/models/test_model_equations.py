"""Each model against its equations: hand-worked cases, and plain dense versions in float64."""

import math

import numpy as np
import pytest
import torch
from helpers import (
    BATCH,
    BOTH,
    CPU,
    GRAPH,
    HISTORY,
    SOURCE,
    TARGET,
    assert_close,
    assert_same_loss,
    dense_adjacency,
    dense_sym,
    interactions,
    logistic,
    mean_logistic,
    randomised,
    scores,
)
from plain_models import PlainPPGN
from torch.nn import functional as F

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import UserPairs
from cdrec.models.classic.popularity import Popularity
from cdrec.models.graph.graph_model import GraphModel
from cdrec.models.graph.lightgcn import LightGCN
from cdrec.models.graph.sgl import SGL, Contrast
from cdrec.models.transfer.bitgcf import BiTGCF
from cdrec.models.transfer.cmf import CMF
from cdrec.models.transfer.conet import CoNet
from cdrec.models.transfer.ppgn import PPGN
from cdrec.nn.contrast import info_nce
from cdrec.nn.dropout import dropout

PAIRS = UserPairs(
    torch.tensor([0, 2]),
    torch.tensor([[[3, 1], [0, 2]], [[0, 0], [2, 1]]]),
    torch.tensor([[[0.0, 1], [1, 0]], [[1, 0], [0, 1]]]),
    torch.tensor([[[1.0], [0.25]], [[0], [1]]]),
)


def test_popularity_counts_training_users():
    assert scores(Popularity(HISTORY)).tolist() == [[2, 2, 1]] * 4


def test_dropout_keeps_the_mean_and_drops_its_share():
    dropped = dropout(torch.ones(999, 501), 0.3, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.005)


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
    monkeypatch.setattr("cdrec.models.layers._PAIR_BLOCK", {"cpu": block})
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


def test_lightgcn_on_one_edge_averages_its_ends():
    model = GraphModel(InteractionGraph(interactions([[1]]), CPU), LightGCN(1), dim=3, l2=0)
    assert_close(torch.cat(model.encode_all()), model.table.mean(0).expand(2, -1))


def test_lightgcn_without_layers_is_bprmf():
    model = randomised(GraphModel(GRAPH, LightGCN(0), dim=3, l2=0.1))
    user, positive, negative = model.table[BATCH.user], *model.table[BATCH.items + 4].unbind(1)
    size = sum(vectors.square().sum() for vectors in (user, positive, negative)) / 6
    assert_close(model.loss(BATCH), -F.logsigmoid((user * (positive - negative)).sum(1)).mean() + 0.1 * size)


def test_lightgcn_keeps_a_quarter_of_an_isolated_node():
    model = GraphModel(GRAPH, LightGCN(3), dim=3, l2=0)
    assert_close(model.encode_all()[0][3], model.table[3] / 4)


def sgl(weight, drop_rate):
    model = randomised(SGL(GRAPH, LightGCN(2), Contrast(weight, drop_rate, 0.2), dim=3, l2=0.1))
    model.start_epoch(np.random.default_rng(1))
    return model


def test_sgl_views_without_dropout_equal_the_main_output():
    model = sgl(1, 0)
    for view in model.views:
        assert_close(model.encode((view, torch.arange(7)))[0][0], torch.cat(model.encode_all()))


def test_sgl_without_contrast_has_lightgcns_loss():
    model = sgl(0, 0.4)
    plain = GraphModel(GRAPH, LightGCN(2), dim=3, l2=0.1)
    plain.load_state_dict(model.state_dict())
    assert_close(model.loss(BATCH), plain.loss(BATCH))


def test_contrast_of_orthonormal_vectors():
    assert_close(info_nce(torch.eye(5), torch.eye(5), torch.arange(5), 0.5), math.log(1 + 4 * math.exp(-2)))


def test_sgl_contrasts_the_batchs_distinct_nodes_and_counts_repeats():
    model = sgl(0.3, 0.4)
    matrices = [dense_sym(view.interactions.matrix.toarray()) for (view,) in model.views]
    assert not torch.equal(*matrices)
    first, second = (
        F.normalize((torch.eye(7) + matrix + matrix @ matrix) @ model.table.double()) for matrix in matrices
    )
    logits = first @ second.T / 0.2
    contrast = sum(
        logits[node, sorted(set(nodes))].logsumexp(0) - logits[node, node]
        for nodes in ([0, 1, 1], [4, 5, 6])
        for node in nodes
    )
    assert_close(model.loss(BATCH), GraphModel.loss(model, BATCH) + 0.3 * contrast / 3)
