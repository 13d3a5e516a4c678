"""NGCF and GAT, with and without prompts, and SGL's views, against dense float64 versions."""

import numpy as np
import pytest
import torch
from helpers import (
    BATCH,
    CPU,
    GRAPH,
    HISTORY,
    TARGET,
    assert_close,
    dense_adjacency,
    dense_sym,
    fit,
    interactions,
    randomised,
)
from torch.nn import functional as F

from cdrec.data.history import TARGET_ONLY
from cdrec.errors import CdrecError
from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.graph.gat import GAT
from cdrec.models.graph.graph_model import GraphModel
from cdrec.models.graph.lightgcn import LightGCN
from cdrec.models.graph.ngcf import NGCF, ReleasedNGCF
from cdrec.models.graph.sgl import SGL, Contrast
from cdrec.models.pgprec.model import PGPRec

ROWS = torch.tensor([6, 0, 1, 2, 3, 4, 5, 0])
LARGER = np.random.default_rng(0).random((40, 30)) < 0.3


def dense(encoder, table, blend=lambda gathered, nodes: gathered, owned=TARGET):
    layers = [table.double()]
    adjacency = dense_adjacency(owned)
    for layer in range(encoder.layers):
        nodes = layers[-1]
        if isinstance(encoder, GAT):
            mapping = encoder.maps[layer].double()
            attention = encoder.attention[layer].double()
            sender, receiver = (nodes @ mapping.T @ attention).T
            weights = F.leaky_relu(receiver[:, None] + sender, 0.2).exp() * adjacency
            layers.append(F.elu(blend(F.normalize(weights, p=1) @ nodes, nodes) @ mapping.T))
            continue
        first = encoder.of_sum[layer].double().T
        second = encoder.of_product[layer].double().T
        if isinstance(encoder, ReleasedNGCF):
            mean = F.normalize(adjacency + torch.eye(len(nodes)), p=1) @ nodes
            biases = encoder.biases[layer]
            layers.append(
                F.leaky_relu(mean @ first + biases[0], 0.2) + F.leaky_relu((mean * nodes) @ second + biases[1], 0.2)
            )
        else:
            gathered = blend(dense_sym(owned) @ nodes, nodes)
            layers.append(F.leaky_relu((gathered + nodes) @ first + (gathered * nodes) @ second, 0.2))
    if isinstance(encoder, GAT):
        return torch.stack(layers).mean(0)
    return torch.cat([layers[0], *map(F.normalize, layers[1:])], dim=1)


def assert_same_values_and_gradients(model, expected, rows=ROWS):
    actual = model.encode(([model.graph], rows))[0][0]
    tuned = [each for each in model.parameters() if each.requires_grad]
    weights = torch.randn(actual.shape)
    assert_close(actual, expected[rows])
    for pair in zip(*(torch.autograd.grad((y * weights).sum(), tuned) for y in (actual, expected[rows])), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("kind", [NGCF, ReleasedNGCF, GAT])
def test_an_encoder_matches_its_dense_version(kind):
    model = randomised(GraphModel(GRAPH, kind(3, 4), dim=4, l2=0))
    assert_same_values_and_gradients(model, dense(model.encoder, model.table))


@pytest.mark.parametrize("layers", [2, 3])
@pytest.mark.parametrize("kind", [NGCF, ReleasedNGCF, GAT])
def test_a_layer_that_is_computed_around_the_rows_alone_gives_the_same(kind, layers):
    owned = np.random.default_rng(1).random((40, 30)) < 0.1
    rows = torch.tensor([3, 45, 3, 60])
    graph = InteractionGraph(interactions(owned), CPU)
    assert len(rows) < len(graph.adjacency.around(rows)) < graph.n_nodes / 2
    model = randomised(GraphModel(graph, kind(layers, 4), dim=4, l2=0))
    assert_same_values_and_gradients(model, dense(model.encoder, model.table, owned=owned), rows)


@pytest.mark.parametrize("kind", [NGCF, GAT])
def test_prompts_join_what_a_frozen_encoder_gathers(kind):
    frozen = randomised(GraphModel(GRAPH, kind(2, 4), dim=4, l2=0)).requires_grad_(False)
    graph = PromptGraph(GRAPH.interactions, CPU, np.array([0, 0, 2]), np.array([1, 2, 2]), 1)
    model = PGPRec(frozen, graph, Contrast(0, 0, 1), tune_items=False, l2=0)
    torch.nn.init.normal_(model.value_map)

    def blend(gathered, nodes):
        rows = list(gathered)
        for user, hard in enumerate([[5, 6], [], [6], []]):
            prompts = torch.cat([nodes[hard], model.soft_prompts])
            share = len(prompts) / (len(prompts) + sum(TARGET[user]))
            rows[user] = (1 - share) * rows[user] + share * prompts.mean(0) @ model.value_map.double()
        return torch.stack(rows)

    assert_same_values_and_gradients(
        model, dense(model.encoder, model.table + F.pad(model.offsets, (0, 0, 5, 0)), blend)
    )


def test_attention_survives_large_logits():
    model = GraphModel(GRAPH, GAT(1, 4), dim=4, l2=0)
    model.table.data *= 1e4
    assert torch.cat(model.encode_all()).isfinite().all()


def test_ngcf_penalises_its_output_and_without_layers_is_bprmf():
    model = randomised(GraphModel(GRAPH, NGCF(2, 3), dim=3, l2=0.1))
    flat = BPRMF(HISTORY, TARGET_ONLY, dim=9, l2=0.1)
    flat.table.data = dense(model.encoder, model.table).float()
    assert_close(model.loss(BATCH), flat.loss(BATCH))
    model.encoder = NGCF(0, 3)
    flat.table = model.table
    assert_close(model.loss(BATCH), flat.loss(BATCH))


@pytest.mark.parametrize("kind", [NGCF, ReleasedNGCF])
def test_ngcfs_dropouts_keep_the_mean_and_are_off_at_test(kind):
    encoder = kind(1, 3, dropout=0.5, node_dropout=0.3)
    plain = kind(1, 3)
    table = torch.rand(7, 3)
    plain.load_state_dict(encoder.state_dict())
    draws = torch.stack([encoder.gather(0, GRAPH, table, None) for _ in range(2000)])
    assert draws.std(0)[0].min() > 0
    assert (draws.mean(0) - plain.gather(0, GRAPH, table, None)).abs().max() < 0.05
    assert_close(encoder.eval()([GRAPH], table, ROWS)[0], plain([GRAPH], table, ROWS)[0])


@pytest.mark.parametrize(("name", "options"), [("ngcf", {"pretrain": True}), ("pgprec", {"encoder": "gat"})])
def test_pretraining_carries_the_matrices_over(small, name, options):
    model, trainer = fit(name, small, epochs=1, lr=1e-9 if name == "ngcf" else 0.1, **options)
    for key, tensor in model.encoder.state_dict().items():
        assert_close(tensor, trainer.weights["pretrain"][f"encoder.{key}"])


def test_an_encoder_of_another_architecture_is_not_reused(run_of, small):
    with pytest.raises(CdrecError, match="lightgcn with BPR, and this run asks for gat"):
        fit("pgprec", small, encoder="gat", pretrained=str(run_of("pgprec").path))


def sgl_views(augmentation, against="batch"):
    graph = InteractionGraph(interactions(LARGER), CPU)
    contrast = Contrast(1, 0.25, 0.2, augmentation, against)
    model = randomised(SGL(graph, LightGCN(2), contrast, dim=3, l2=0))
    model.start_epoch(np.random.default_rng(0))
    return model, [[graph.interactions.matrix.toarray() > 0 for graph in view] for view in model.views]


def test_node_dropout_removes_whole_users_and_items():
    for (kept,) in sgl_views("node")[1]:
        users = kept.any(1)
        items = kept.any(0)
        assert (users.sum(), items.sum()) == (30, 23)
        assert (kept == LARGER & np.outer(users, items)).all()


def test_a_random_walk_drops_other_edges_at_each_layer():
    matrices = [matrix for view in sgl_views("walk")[1] for matrix in view]
    assert len({matrix.tobytes() for matrix in matrices}) == 4
    assert all(matrix.sum() == int(0.75 * LARGER.sum()) and (matrix <= LARGER).all() for matrix in matrices)


@pytest.mark.parametrize("augmentation", ["edge", "node", "walk"])
def test_contrast_against_all_nodes(augmentation):
    model, views = sgl_views(augmentation, "all")
    outputs = []
    for view in views:
        layer = dense_sym(view[0]) @ model.table.double()
        outputs.append(F.normalize(model.table + layer + dense_sym(view[-1]) @ layer))
    logits = outputs[0] @ outputs[1].T / 0.2
    expected = sum(
        logits[node, negatives].logsumexp(0) - logits[node, node]
        for nodes, negatives in (([0, 1, 1], slice(40)), ([40, 41, 42], slice(40, 70)))
        for node in nodes
    )
    actual = model.contrast_loss(BATCH, model.encode(*model.contrast_requests(BATCH)))
    assert_close(actual, expected / 3)
    assert_close(*(torch.autograd.grad(loss, model.table)[0] for loss in (actual, expected / 3)))
