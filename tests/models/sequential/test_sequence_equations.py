"""The sequence models against plain versions, which take one prefix at a time, and against hand-worked cases."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, assert_close, protocol, randomised
from plain_sequences import attention, gru, plain_abxi, plain_flows, plain_unisrec
from scipy import sparse
from torch.nn import functional as F

from cdrec.data.dataset import LINK_COLUMNS
from cdrec.data.history import DOMAINS, History, Interactions
from cdrec.data.item_knowledge import ItemKnowledge
from cdrec.data.sequences import PADDING
from cdrec.graph.transitions import SessionGraphs
from cdrec.models.base import SequenceBatch
from cdrec.models.sequence import Prefixes, Shape
from cdrec.models.sequential.abxi import ABXI
from cdrec.models.sequential.c2dsr import C2DSR, Objective
from cdrec.models.sequential.gru4rec import GRU4Rec
from cdrec.models.sequential.mifn import MIFN
from cdrec.models.sequential.pinet import FilterBridge
from cdrec.models.sequential.psjnet import SplitJoinBridge
from cdrec.models.sequential.sasrec import SASRec
from cdrec.models.sequential.srgnn import SRGNN
from cdrec.models.sequential.subgraphs import KnowledgeGraph, cooccurrence_relation, flow_learners
from cdrec.models.sequential.two_flows import TwoFlows
from cdrec.models.sequential.unisrec import UniSRec

X1, X2, X3, X4, Y1, Y2, Y3 = range(7)
CATEGORY = 7
FIRST = {"source": 0, "target": 4}
SIZE = {"source": 4, "target": 3}
D = 4
SHAPE = Shape(D, 8)
ROWS = [[Y1, X1, X2, Y2, X3], [X2, X4, X1], [Y3, Y1, X4, Y2], [X1, Y1]]


def history_of(sequences):
    events = np.array([(user, item, order) for user, row in enumerate(sequences) for order, item in enumerate(row)])
    parts = []
    for domain in DOMAINS:
        user, item, order = events[(events[:, 1] >= Y1) == (domain == "target")].T
        parts.append(Interactions(user, item - FIRST[domain], order, order * 1.0, len(sequences), SIZE[domain]))
    return History(*parts, pd.RangeIndex(len(sequences)), pd.RangeIndex(4), {"source": 4}, protocol("next-item"))


def batch_of(rows, width=5):
    items = torch.tensor([row + [PADDING] * (width - len(row)) for row in rows])
    return SequenceBatch(torch.arange(len(rows)), items, sum(map(len, rows)) - len(rows))


def links(*pairs):
    return sparse.csr_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(7, 7))


HISTORY = history_of(ROWS)
BATCH = batch_of(ROWS)
LINKS = [links((X1, X2), (X1, Y2), (Y2, Y3), (X4, X3)), links((X2, X1), (Y1, Y2), (X2, Y2))]
MEMBERS = sparse.csr_array(np.array([[0, 0, 1, 1, 0, 0, 0]], np.float32).T)


def c2dsr(weight=0.7, window=8, losses="both", history=HISTORY, layers=2, binary=False, own_edges=True):
    return C2DSR(history, SHAPE, Objective(weight, window, losses, own_edges), CPU, layers=layers, binary_edges=binary)


MODELS = {
    "gru4rec": lambda: GRU4Rec(HISTORY, SHAPE, state_size=5),
    "sasrec": lambda: SASRec(HISTORY, SHAPE, blocks=2, heads=2),
    "srgnn": lambda: SRGNN(HISTORY, SHAPE, layers=2),
    "pinet": lambda: TwoFlows(HISTORY, SHAPE, "gru", lambda: FilterBridge(D, 3)),
    "pinet with attention": lambda: TwoFlows(HISTORY, SHAPE, "attention", lambda: FilterBridge(D, 3)),
    "psjnet": lambda: TwoFlows(HISTORY, SHAPE, "gru", lambda: SplitJoinBridge(D, 3)),
    "psjnet with attention": lambda: TwoFlows(HISTORY, SHAPE, "attention", lambda: SplitJoinBridge(D, 3)),
    "mifn": lambda: MIFN(HISTORY, SHAPE, "gru", KnowledgeGraph(LINKS, MEMBERS), nodes=10, graph_targets=9),
    "mifn with attention": lambda: MIFN(
        HISTORY, SHAPE, "attention", KnowledgeGraph(LINKS, MEMBERS), nodes=4, graph_targets=9
    ),
    "c2dsr": c2dsr,
    "c2dsr, tied": lambda: C2DSR(HISTORY, SHAPE, Objective(0.7, 8), CPU, layers=1, binary_edges=False, tied=True),
    "sasrec, untied": lambda: SASRec(HISTORY, SHAPE, blocks=1, heads=1, tied=False),
    "abxi": lambda: ABXI(HISTORY, SHAPE, heads=2, rank=2, invariant_rank=3),
    "unisrec": lambda: UniSRec(HISTORY, SHAPE, torch.randn(7, 5), blocks=2, heads=2, temperature=0.5, item_ids=True),
}


def built(name):
    return randomised(MODELS[name]()).eval()


def scores_at(model, items, row, slot, domain):
    at = Prefixes(torch.tensor([row]), torch.tensor([slot]), torch.tensor([domain == "target"]))
    if isinstance(model, MIFN):
        return model.scores(items, at, domain)[0]
    model.scorer(domain, HISTORY)  # at which UniSRec composes its item vectors
    return F.linear(model.states(items, at), *model.outputs()[DOMAINS.index(domain)])[0]


def domain_of(item):
    return "target" if item >= Y1 else "source"


def own(prefix, domain):
    return [item for item in prefix if domain_of(item) == domain]


def row_normalised(edges, size):
    counts = torch.zeros(size, size)
    for a, b in edges:
        counts[a, b] += 1
    return F.normalize(counts, p=1)


def plain_srgnn(model, prefix):
    nodes = sorted(set(prefix))
    path = [nodes.index(item) for item in prefix]
    edges = set(pairwise(path))
    vectors = model.table[nodes]
    for _ in range(model.layers):
        incoming = row_normalised({(b, a) for a, b in edges}, len(nodes)) @ model.incoming(vectors)
        messages = torch.cat([incoming, row_normalised(edges, len(nodes)) @ model.outgoing(vectors)], dim=1)
        vectors = torch.nn.GRUCell.forward(model.cell, messages + model.message_bias, vectors)
    last = vectors[path[-1]]
    whole = sum(
        model.attention @ (model.of_last(last) + model.of_each(vectors[node])).sigmoid() * vectors[node]
        for node in path
    )
    return model.join(torch.cat([whole, last]))


def plain_mifn(model, prefix, domain, last, sent, logits):
    """The probabilities, k, and the subgraph's entities."""
    inputs = prefix[-(model.nodes // 2) :]
    flow = model.knowledge
    side = DOMAINS.index(domain)
    entities = [
        entity for entity in model.graph.entities_around(np.array([inputs]), model.nodes)[0] if entity != PADDING
    ]
    e = model.table[entities]
    latest = DOMAINS.index(domain_of(prefix[-1]))

    def weights(scorer, state, nodes, wanted):
        logits = (scorer.of_state(state) + scorer.of_node(nodes)).tanh() @ scorer.merit[:, 0]
        return F.normalize(logits.exp() * wanted, p=1, dim=0)[:, None]

    is_own, is_wanted = (
        torch.tensor([n != CATEGORY and domain_of(n) == each for n in entities]) for each in (DOMAINS[latest], domain)
    )
    gate = (flow.gate_of_states(torch.cat([last[latest], sent[latest]])) + flow.gate_of_node(e)).sigmoid()
    first = flow.own_message(weights(flow.own_attention, last[latest], e, is_own) * gate * e)
    second = flow.other_message(weights(flow.other_attention, sent[latest], e, ~is_own) * (1 - gate) * e)
    second = (
        second + torch.stack([sum(flow.affinity[0] @ (n * k) * k for k in e[is_own]) for n in e]) * ~is_own[:, None]
    )
    gathered = []
    memberships = sparse.block_array([[None, MEMBERS], [MEMBERS.T, None]]).toarray()
    for index, relation in enumerate([*(np.pad(each.toarray(), (0, 1)) for each in LINKS), memberships]):
        edges = (
            relation[np.ix_(entities, entities)].T
            + np.eye(len(e))
            + np.pad(np.eye(len(inputs), k=-1), (0, len(e) - len(inputs)))
        )
        edges = torch.tensor(edges > 0).float()
        gathered += [(edges @ flow.own_maps[index](first)).relu(), (edges @ flow.other_maps[index](second)).relu()]
    e = torch.nn.GRUCell.forward(flow.cell, torch.cat(gathered, dim=1), e)
    k = (
        model.switches[side](torch.cat([last[side], sent[1 - side], e[is_wanted].sum(0)])).sigmoid()[0]
        * is_wanted.any()
    )
    of_graph = torch.zeros(8).index_put(
        (torch.tensor(entities),), weights(model.choosers[side], last[side], e, is_wanted)[:, 0]
    )
    return k * of_graph[FIRST[domain] :][: SIZE[domain]] + (1 - k) * logits.softmax(0), k, entities


def plain_c2dsr(model, prefix, rows=ROWS):
    """The mixed encoder's states and each domain's, after a zero state."""
    within = [pair for row in rows for domain in DOMAINS for pair in pairwise(own(row, domain))]
    vectors = []
    for edges, table in zip((within, [pair for row in rows for pair in pairwise(row)]), model.tables, strict=True):
        layers = [row_normalised(edges, 7).matrix_power(layer) @ table for layer in range(model.layers + 1)]
        vectors.append(sum(layers) / len(layers) + table)
    singles = [attention(model.own_encoders[side], vectors[0][own(prefix, DOMAINS[side])]) for side in range(2)]
    return attention(model.mixed_encoder, vectors[1][prefix]), singles


def plain_scores(model, prefix, domain):
    side = DOMAINS.index(domain)
    if isinstance(model, UniSRec):
        state, items = plain_unisrec(model, prefix)
        return items[FIRST[domain] :][: SIZE[domain]] @ state / 0.5
    if isinstance(model, ABXI):
        state = plain_abxi(model, prefix, own(prefix, domain), side)
    elif isinstance(model, GRU4Rec):
        state = model.narrow(gru(model.encoder, model.table[prefix])[-1])
    elif isinstance(model, SASRec):
        state = attention(model.encoder, model.table[prefix])[-1]
    elif isinstance(model, SRGNN):
        state = plain_srgnn(model, prefix)
    elif isinstance(model, C2DSR):
        mixed, singles = plain_c2dsr(model, prefix)
        state = mixed[-1] + singles[side][-1]
    else:
        last, sent = plain_flows(model, prefix)
        state = torch.cat([sent[1 - side], last[side]])
    if getattr(model, "output_layers", None) is None:
        return (model.tables[1] if isinstance(model, C2DSR) else model.table)[FIRST[domain] :][: SIZE[domain]] @ state
    logits = model.output_layers.weights[side] @ state + model.output_layers.biases[side]
    return plain_mifn(model, prefix, domain, last, sent, logits)[0].log() if isinstance(model, MIFN) else logits


def surprise(scores, item):
    return -scores.log_softmax(0)[item - FIRST[domain_of(item)]]


def assert_same_loss(model, expected, batch=BATCH):
    actual = model.loss(batch)
    weights = list(model.parameters())
    assert_close(actual, expected)
    for ours, theirs in zip(
        *(torch.autograd.grad(loss, weights, materialize_grads=True) for loss in (actual, expected)), strict=True
    ):
        torch.testing.assert_close(ours, theirs, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("domain", DOMAINS)
def test_scores_match_the_plain_version(name, domain):
    model = built(name)
    with torch.no_grad():
        expected = torch.stack([plain_scores(model, row, domain) for row in ROWS])
        torch.testing.assert_close(model.scorer(domain, HISTORY)(torch.arange(4)), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("domain", DOMAINS)
@torch.no_grad()
def test_later_events_padding_and_other_rows_change_no_score(name, domain):
    model = built(name)
    rng = np.random.default_rng(0)
    for prefix in (row[: end + 1] for row in ROWS for end in range(len(row))):
        slot = len(prefix) - 1
        future = rng.permutation([item for item in range(7) if item not in prefix]).tolist()
        alone = scores_at(model, torch.tensor([prefix]), 0, slot, domain)
        for rest in ([], future):
            items = batch_of([ROWS[2], prefix + rest], width=8).items
            torch.testing.assert_close(scores_at(model, items, 1, slot, domain), alone, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in MODELS if "c2dsr" not in name])
def test_the_loss_and_its_gradients_are_the_mean_over_every_prefix(name):
    model = built(name)
    losses = []
    for prefix, item in ((row[:end], row[end]) for row in ROWS for end in range(1, len(row))):
        losses.append(surprise(plain_scores(model, prefix, domain_of(item)), item))
        if isinstance(model, MIFN):
            _, k, entities = plain_mifn(model, prefix, domain_of(item), *plain_flows(model, prefix), torch.zeros(1))
            losses[-1] = losses[-1] - (1 - k + 1e-4).log() * (item not in entities)
    assert_same_loss(model, sum(losses) / len(losses))


def test_abxis_adapters_start_at_zero():
    model = MODELS["abxi"]()
    assert not any(each.own[0](torch.randn(D)).any() for each in (model.mixed, *model.own, *model.invariant))


def test_without_ids_unisrec_scores_equal_texts_alike():
    text = torch.randn(7, 5)
    text[Y3] = text[Y1]
    model = UniSRec(HISTORY, SHAPE, text, blocks=1, heads=1, temperature=0.5, item_ids=False)
    first, second, third = randomised(model).eval().scorer("target", HISTORY)(torch.arange(4)).T
    assert_close(first, third)
    assert not first.allclose(second)


def test_unisrecs_pretraining_contrasts_next_items_and_thinned_inputs():
    model = built("unisrec")

    def direction(prefix):
        return plain_unisrec(model, prefix, with_ids=False)[0]

    def contrast(prefixes, answers, items):
        logits = torch.stack(list(map(direction, prefixes))) @ torch.stack(answers).T / 0.5
        rivals = [[j for j, other in enumerate(items) if j == i or other != own] for i, own in enumerate(items)]
        return sum(logits[i, columns].logsumexp(0) - logits[i, i] for i, columns in enumerate(rivals)) / len(items)

    vectors = plain_unisrec(model, [X1], with_ids=False)[1]
    prefixes, items = zip(*((row[:end], row[end]) for row in ROWS for end in range(1, len(row))), strict=True)
    copies = [direction(row[:1] + row[2:-1]) for row in ROWS]
    of_inputs = contrast([row[:-1] for row in ROWS], copies, [row[-1] for row in ROWS])
    loss = model.pretraining_loss(BATCH, (torch.arange(4) != 1).expand(4, -1))
    expected = contrast(prefixes, [vectors[item] for item in items], items) + 0.001 * of_inputs
    torch.testing.assert_close(loss, expected, rtol=1e-5, atol=1e-5)


def test_a_session_graph_by_hand():
    a, b, c, d = range(4)
    graphs = SessionGraphs.of(torch.zeros(7, dtype=torch.int64), torch.tensor([a, b, c, b, c, b, d]), CPU)
    assert graphs.item.tolist() == [a, b, c, d]
    assert_close(graphs.successors.mean(torch.eye(4))[b], [0, 0, 0.5, 0.5])
    assert_close(graphs.successors.reversed.mean(torch.eye(4))[b], [0.5, 0, 0.5, 0])
    model = built("srgnn")
    repeated = [X1, X2, Y1, X2, X3]
    assert_close(scores_at(model, torch.tensor([repeated]), 0, 4, "target"), plain_scores(model, repeated, "target"))


def test_pinets_roles_have_no_order_and_equal_roles_are_one():
    bridge = randomised(FilterBridge(D, 3))
    x = torch.randn(2, 5, D)
    y = torch.randn(2, 5, D)

    def with_roles(roles):
        bridge.roles = torch.nn.Parameter(roles)
        return bridge.filtered(x, y)

    roles = torch.randn(3, D)
    assert_close(with_roles(roles), with_roles(roles.flip(0)))
    assert_close(with_roles(roles[:1].repeat(3, 1)), with_roles(roles[:1]))


@pytest.mark.parametrize(
    ("inputs", "nodes", "expected"),
    [([X1], 9, [X1, X2, Y2, Y3]), ([Y1, X1], 3, [Y1, X1, Y2]), ([X3], 9, [X3, CATEGORY, X4]), ([Y3], 9, [Y3])],
)
def test_a_subgraph_takes_two_hops_and_prefers_the_most_linked(inputs, nodes, expected):
    (entities,) = KnowledgeGraph(LINKS, MEMBERS).entities_around(np.array([inputs]), nodes).tolist()
    assert entities[: len(inputs)] == inputs and sorted(entities) == sorted(expected)


def test_equally_linked_entities_come_from_both_domains():
    everything = sparse.csr_array(np.ones((400, 400)))
    entities = KnowledgeGraph([everything], sparse.csr_array((400, 0))).entities_around(np.array([[0]]), 41)
    assert 0.3 < (entities >= 200).mean() < 0.7


def test_mifn_gives_probabilities():
    for domain in DOMAINS:
        with torch.no_grad():
            assert_close(built("mifn").scorer(domain, HISTORY)(torch.arange(4)).exp().sum(1), torch.ones(4))


def test_users_who_train_the_knowledge_flow_add_no_cooccurrence():
    graph = KnowledgeGraph([cooccurrence_relation(HISTORY)], MEMBERS, flow_learners(HISTORY))
    assert graph.relations[0][X1, Y1] and not graph.relations[0][[X3]].nnz  # X3 is user 0's alone
    model = MIFN(HISTORY, SHAPE, "gru", graph, nodes=6, graph_targets=9)
    _, at, _ = model.examples(BATCH)
    assert model._with_graph(BATCH, at).tolist() == (at.row == 0).tolist()


def test_the_catalogue_pools_items_and_leaves_out_roots_and_lone_categories():
    rows = [("target", 0, "also_viewed", "source", 2), ("source", 1, "also_bought", "target", 2)]
    categories = {
        "source": pd.DataFrame({"item": [0, 1, 2, 3, 0, 3], "category": ["root"] * 4 + ["lone", "both"]}),
        "target": pd.DataFrame({"item": [0, 1, 2, 1], "category": ["root"] * 3 + ["both"]}),
    }
    catalogue = ItemKnowledge(
        pd.DataFrame(rows, columns=LINK_COLUMNS),
        categories,
        {domain: pd.DataFrame(index=range(size)) for domain, size in SIZE.items()},
    )
    assert [np.argwhere(relation.toarray()).tolist() for relation in catalogue.link_relations()] == [
        [[X2, Y3]],
        [[Y1, X3]],
    ]
    assert np.argwhere(catalogue.memberships().toarray()).tolist() == [[X4, 0], [Y2, 0]]


@pytest.mark.parametrize(("losses", "window"), [("both", 8), ("both", 2), ("single", 8), ("cross", 8)])
def test_c2dsrs_loss_and_gradients(losses, window):
    model = randomised(c2dsr(0.7, window, losses)).eval()
    prediction = 0
    infomax = []
    swaps = {"source": lambda item: Y3 if item >= Y1 else item, "target": lambda item: X4 if 0 <= item < Y1 else item}
    model.corrupted = lambda items, kept: items.clone().apply_(swaps[kept])

    def predicted(state, item):
        return surprise(F.linear(state, *model.outputs()[DOMAINS.index(domain_of(item))]), item)

    for row in ROWS:
        mixed, singles = plain_c2dsr(model, inputs := row[:-1])
        for slot in range(len(inputs))[-window:]:
            domain = domain_of(row[slot])
            prediction += predicted(mixed[slot + 1], row[slot + 1]) * (losses != "single")
            if (later := own(row[slot + 1 :], domain)) and losses != "cross":
                prediction += predicted(
                    mixed[slot + 1] + singles[DOMAINS.index(domain)][len(own(row[: slot + 1], domain))], later[0]
                )
        if all(own(inputs, domain) for domain in DOMAINS):
            infomax.append(0)
            for side, other in enumerate(DOMAINS[::-1]):
                slots = [slot + 1 for slot, item in enumerate(inputs) if domain_of(item) == other]
                corrupt = plain_c2dsr(model, list(map(swaps[other], inputs)))[0]
                anchor = singles[side][1:].mean(0)
                true, false = (anchor @ model.critics[side] @ states[slots].mean(0) / D for states in (mixed, corrupt))
                infomax[-1] -= F.logsigmoid(true) + F.logsigmoid(-false)
    assert_same_loss(model, 0.7 * prediction / (min(window, 4) * len(ROWS)) + 0.3 * sum(infomax) / len(infomax))


def test_c2dsrs_targets_and_corruptions_on_the_worked_example():
    model = c2dsr()
    items = batch_of(ROWS[:1] * 200, width=6).items
    assert model.single_targets(items)[0].tolist() == [Y2, X2, X3, PADDING, PADDING]
    kept = model.corrupted(items, "source")
    assert torch.equal(kept[:, [1, 2, 4, 5]], items[:, [1, 2, 4, 5]]) and set(kept[:, [0, 3]].unique().tolist()) == {
        Y1,
        Y2,
        Y3,
    }


def test_c2dsr_with_zero_critics_and_outputs():
    model = c2dsr(0.5, window=4)
    for parameter in (*model.critics, *model.output_layers.parameters()):
        torch.nn.init.zeros_(parameter)
    # The example has five targets in X and two in Y.
    expected = 0.5 * (5 * math.log(4) + 2 * math.log(3)) / 4 + 0.5 * 2 * 2 * math.log(2)
    assert_close(model.loss(batch_of(ROWS[:1])), expected)


def test_c2dsr_gives_no_gradient_where_none_is_due():
    model = c2dsr(weight=1)
    model.loss(batch_of([[Y1, X1, X2]])).backward()
    assert model.output_layers.weights[0].grad.any()
    assert all(parameter.grad is None for parameter in (*model.critics, model.output_layers.weights[1]))


@pytest.mark.parametrize(("binary", "share"), [(False, 2 / 3), (True, 1 / 2)])
def test_c2dsrs_graphs_by_hand(binary, share):
    within, mixed = c2dsr(history=history_of([[X1, Y1, X2], [X1, Y1, X3], [X1, X2]]), binary=binary).graphs
    assert_close(mixed.mean(torch.eye(7))[X1], [0, 1 - share, 0, 0, share, 0, 0])
    assert_close(within.mean(torch.eye(7))[X1], [0, share, 1 - share, 0, 0, 0, 0])
    model = c2dsr(layers=0)
    assert_close(model.item_vectors()[1], 2 * model.tables[1])


@pytest.mark.parametrize("binary", [False, True])
def test_c2dsr_trains_on_graphs_that_never_saw_the_batch(binary):
    others = [*ROWS[1:], [Y1, X1, X4, X2, X3]]  # the last repeats some of the batch's transitions
    model = randomised(c2dsr(1, history=history_of([ROWS[0], *others]), binary=binary, own_edges=False)).eval()
    blind = c2dsr(1, history=history_of(others), binary=binary).eval()
    blind.tables = model.tables
    blind.own_encoders = model.own_encoders
    blind.mixed_encoder = model.mixed_encoder
    blind.output_layers = model.output_layers
    assert_same_loss(model, blind.loss(batch_of(ROWS[:1])), batch_of(ROWS[:1]))
