"""LightGCN, SGL and XSimGCL against plain versions and hand-worked cases."""

import numpy as np
import pytest
import torch
from helpers import (
    BATCH,
    CPU,
    GRAPH,
    TARGET,
    assert_close,
    assert_same_loss,
    dense_sym,
    interactions,
    randomised,
    scores,
)
from torch.nn import functional as F

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.graph_model import GraphModel
from cdrec.models.graph.lightgcn import LightGCN
from cdrec.models.graph.sgl import SGL, Contrast
from cdrec.models.graph.xsimgcl import NoisyContrast, XSimGCL


def test_lightgcn_on_one_edge_averages_its_ends():
    model = GraphModel(InteractionGraph(interactions([[1]]), CPU), LightGCN(1), dim=3, l2=0)
    assert_close(torch.cat(model.encode_all()), model.table.mean(0).expand(2, -1))


def test_lightgcn_without_layers_is_bprmf():
    model = randomised(GraphModel(GRAPH, LightGCN(0), dim=3, l2=0.1))
    user = model.table[BATCH.user]
    positive, negative = model.table[BATCH.items + 4].unbind(1)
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


@pytest.mark.parametrize(("layers", "contrasted"), [(1, 1), (3, 1), (3, 2)])
def test_xsimgcl(layers, contrasted):
    model = randomised(XSimGCL(GRAPH, NoisyContrast(0.3, 0.2, 0.15, contrasted), dim=5, layers=layers, l2=0.1))
    model.start_epoch(np.random.default_rng(0))
    drawn = model.noise()
    assert_close(drawn.norm(dim=1), [0.2] * 7)
    assert (drawn >= 0).all() and len(drawn.unique(dim=0)) == 7 and not model.noise().equal(drawn)
    model.noise = lambda: drawn

    def encode(noise):
        outputs = [model.table]
        for _ in range(layers):
            smooth = dense_sym(TARGET).float() @ outputs[-1]
            outputs.append(smooth + smooth.sign() * noise)
        return torch.stack(outputs[1:]).mean(0), outputs[contrasted]

    nodes, view = encode(drawn)
    users = nodes[BATCH.user]
    positive, negative = nodes[4 + BATCH.items].unbind(1)
    plain = -F.logsigmoid((users * (positive - negative)).sum(1)).mean() + 0.1 * (users**2 + positive**2).sum() / 6
    for rows in ([0, 1], [4, 5, 6]):
        cosines = F.cosine_similarity(nodes[rows, None], view[rows], dim=2)
        plain = plain - 0.3 * (cosines / 0.15).log_softmax(1).diag().mean()
    assert_same_loss(model, model.loss(BATCH), plain)
    assert_close(scores(model), encode(0)[0][:4] @ encode(0)[0][4:].T)
