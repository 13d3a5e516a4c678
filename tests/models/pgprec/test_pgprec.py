"""PGPRec: its layer against plain versions, its prompts, and the reuse of a pre-trained encoder."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CPU, assert_close, dense_sym, fit, history, interactions, planted_dataset, prepared, train
from plain_models import assert_same_function
from scipy import sparse

from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError
from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.base import Triples
from cdrec.models.graph.graph_model import Pretrained
from cdrec.models.graph.sgl import Contrast
from cdrec.models.pgprec.hard_prompts import choose_hard_prompts, cooccurrence_links, prompts_from_source_neighbours
from cdrec.models.pgprec.linear_prompts import DEPTHS, encode_linearly
from cdrec.models.pgprec.model import PGPRec, freeze, new_encoder

MATRIX = np.array([[1, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 0, 0, 0], [1, 0, 1, 1, 0]])
ROWS = interactions(MATRIX)
VECTORS = torch.tensor([[1.0, 0, 0], [0, 3, 0], [0, 0, 2]])


def hand_made(prompts, n_soft, kind="lightgcn", depth=2, tune_items=False):
    layers = new_encoder(kind, depth, 3)
    encoder = freeze(
        InteractionGraph(ROWS, CPU),
        layers,
        Pretrained(torch.arange(3), VECTORS, layers.state_dict()),
        dim=3,
        user_norm=4,
    )
    users, items = np.array(prompts, np.int64).reshape(-1, 2).T
    model = PGPRec(
        encoder, PromptGraph(ROWS, CPU, users, items, n_soft), Contrast(0.1, 0.3, 0.2), tune_items=tune_items, l2=0.1
    )
    return encoder, model


def test_frozen_items_are_the_normalised_sum_of_their_users():
    encoder, _ = hand_made([], 0)
    assert_close(encoder.users[:3], 2 * VECTORS)
    assert encoder.users[3].norm() == pytest.approx(4)  # absent from the source
    assert_close(encoder.table[4:], dense_sym(MATRIX)[4:, :4] @ encoder.users.double())


def test_without_prompts_the_output_is_the_plain_encoders():
    encoder, model = hand_made([], 0)
    assert_close(torch.cat(model.encode_all()), torch.cat(encoder.encode_all()))


@pytest.mark.parametrize("n_soft", [0, 2])
@pytest.mark.parametrize("on_view", [False, True])
@pytest.mark.parametrize(
    ("depth", "tune_items"),
    [(0, False), (1, False), (2, False), (2, True), (3, False), (3, True), (4, False), (5, True)],
)
def test_layer_and_gradients_match_a_dense_version(n_soft, on_view, depth, tune_items):
    prompts = [(0, 2), (0, 4), (1, 4)]
    _, model = hand_made(prompts, n_soft, depth=depth, tune_items=tune_items)
    model.start_epoch(np.random.default_rng(0))
    graph = model.views[0][0] if on_view else model.graph
    tuned = [torch.nn.init.normal_(parameter) for parameter in (model.offsets, model.soft_prompts, model.value_map)]
    offsets, soft, value_map = (parameter.double() for parameter in tuned)
    matrix = graph.interactions.matrix.toarray()
    sym = dense_sym(matrix)[:4, 4:]
    users = model.table[:4].double()
    items = model.table[4:].double()
    items[slice(None) if tune_items else [2, 4]] += offsets
    layers = [torch.cat([users, items])]
    for _ in range(depth):
        rows = []
        for user in range(4):
            vectors = [items[item] for owner, item in prompts if owner == user] + list(soft)
            share = len(vectors) / max(len(vectors) + int(matrix[user].sum()), 1)
            rows.append(
                (1 - share) * sym[user] @ items + (share * torch.stack(vectors).mean(0) @ value_map if vectors else 0)
            )
        users, items = torch.stack(rows), sym.T @ users
        layers.append(torch.cat([users, items]))
    expected = sum(layers) / (depth + 1)
    actual = model.encode(([model.graph], torch.arange(2)), ([graph], torch.arange(9)))[1][0]
    weights = torch.randn(9, 3)
    assert_close(actual, expected)
    gradients = (
        torch.autograd.grad((output * weights).sum(), tuned, materialize_grads=True) for output in (actual, expected)
    )
    for ours, theirs in zip(*gradients, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("n_soft", [0, 2])
@pytest.mark.parametrize("tune_items", [False, True])
@pytest.mark.parametrize("depth", DEPTHS)
def test_the_linear_fast_path_equals_the_plain_encoding(depth, tune_items, n_soft):
    _, model = hand_made([(0, 2), (0, 4), (1, 4)], n_soft, depth=depth, tune_items=tune_items)
    model.start_epoch(np.random.default_rng(0))
    tuned = [torch.nn.init.normal_(parameter) for parameter in (model.offsets, model.soft_prompts, model.value_map)]
    graphs = [model.graph, *(graph for (graph,) in model.views)]
    rows = [torch.arange(9), torch.tensor([0, 8, 0, 6]), torch.tensor([3, 1, 5])]
    ours = encode_linearly(model, graphs, rows)
    plain = map(model.encode_plainly, graphs, rows, strict=True)
    assert_same_function(*(torch.cat([torch.cat(each, 1) for each in encoded]) for encoded in (ours, plain)), *tuned)


def test_the_penalty_covers_tuned_vectors_only():
    _, model = hand_made([(0, 2), (0, 4)], 1)
    torch.nn.init.normal_(model.offsets)
    model.start_epoch(np.random.default_rng(0))
    batch = Triples(torch.tensor([1, 3]), torch.tensor([[2, 0], [2, 1]]))
    expected = (model.offsets[0].square().sum() + model.soft_prompts.square().sum()) / 2
    penalised = model.loss(batch)
    model.l2 = 0
    assert_close(penalised - model.loss(batch), 0.1 * expected)


@pytest.mark.parametrize(("ranking", "expected"), [("dot", {(0, 3), (1, 3)}), ("links", {(0, 2), (1, 3)})])
def test_hard_prompts_by_hand(ranking, expected):
    links = sparse.csr_array(([1.0] * 5, ([0, 0, 1, 1, 1], [1, 2, 2, 3, 4])), shape=(5, 5))
    vectors = torch.tensor([[1.0], [1], [2], [5], [-1]])
    chosen = choose_hard_prompts(interactions(MATRIX[:3]), links, vectors, 1, ranking)
    assert set(zip(chosen["user"].tolist(), chosen["item"].tolist(), strict=True)) == expected


def test_a_new_users_prompts_are_the_items_of_source_neighbours():
    """User 0 shares a rare item with user 1, and a common one with users 2 to 4, of whom 4 is new too."""
    source = [[1, 1], [1, 0], [0, 1], [0, 1], [0, 1], [0, 0]]
    target = [[0, 0, 0, 0], [0, 0, 1, 0], [1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]]
    # User 0's cosines are 0.82 with user 1, and 0.58 with the others. So items 0, 1 and 2 get 0.58, 1.15 and 0.82.
    chosen = prompts_from_source_neighbours(history(source, target), 2)
    assert list(zip(chosen["user"].tolist(), chosen["item"].tolist(), strict=True)) == [(0, 1), (0, 2), (4, 1), (4, 0)]
    assert not len(prompts_from_source_neighbours(history(source, target), 0)["user"])


def test_cooccurrence_links_items_with_a_common_user():
    assert (cooccurrence_links(ROWS).toarray() == ((MATRIX.T @ MATRIX > 0) & ~np.eye(5, dtype=bool))).all()


@pytest.mark.parametrize("tune", ["prompts", "items"])
def test_only_prompts_are_tuned_and_counted(small, monkeypatch, tune):
    optimisers = []
    adam = torch.optim.Adam
    monkeypatch.setattr(
        torch.optim, "Adam", lambda *args, **options: optimisers.append(adam(*args, **options)) or optimisers[-1]
    )
    before = []
    begin = PGPRec.start_epoch
    monkeypatch.setattr(
        PGPRec, "start_epoch", lambda model, rng: before.append(model.table.clone()) or begin(model, rng)
    )
    model, trainer = fit("pgprec", small, epochs=3, tune=tune, dim=8, lr=0.5, value_lr_factor=0.1, soft_lr_factor=0.2)
    assert torch.equal(model.table, before[0])
    assert model.offsets.any() and not torch.equal(model.value_map, torch.eye(8))
    items = len(small.items["target"]) if tune == "items" else len(trainer.weights["prompts"]["item"].unique())
    rates = {parameter: group["lr"] for group in optimisers[-1].param_groups for parameter in group["params"]}
    assert [rates[each] for each in (model.offsets, model.value_map, model.soft_prompts)] == [0.5, 0.05, 0.1]
    held = sum(parameter.numel() for parameter in rates)
    assert trainer.stages["tune"].tuned_parameters == held == (items + 3 + 8) * 8


@pytest.mark.parametrize("cooccurrence", [False, True])
def test_prompts_come_from_training_rows_alone(small, cooccurrence):
    events = small.events["target"].copy()
    held_out = events["split"] != "train"
    events.loc[held_out, "item"] = events.loc[held_out, "item"].to_numpy()[::-1]
    edited = replace(small, events=small.events | {"target": events})
    ours, theirs = (fit("pgprec", data, epochs=2, cooccurrence=cooccurrence)[1] for data in (small, edited))
    torch.testing.assert_close(ours.weights["prompts"], theirs.weights["prompts"], rtol=0, atol=0)
    user, item = (ours.weights["prompts"][name].numpy() for name in ("user", "item"))
    assert np.bincount(user).max() == 15
    assert not small.interactions("target", Split.TRAIN).matrix.toarray()[user, item].any()
    assert ours.labels == ["pre-trained", "co-occurrence prompts" if cooccurrence else "item links"]


def test_a_dataset_without_links_gets_labelled_cooccurrence():
    _, trainer = fit("pgprec", prepared(*World(users=60, items=40, tastes=4).events()), epochs=1)
    assert "co-occurrence prompts" in trainer.labels


def test_bpr_pretraining_stops_on_source_cases(small):
    _, trainer = fit("pgprec", small, epochs=2, pretrain_loss="bpr")
    assert trainer.stages["pretrain"].epochs[-1].valid > 0


def test_a_reused_encoder_gives_the_same_run(run_of, small_folder, tmp_path):
    first = run_of("pgprec")
    second = train("pgprec", small_folder, tmp_path / "run", epochs=3, pretrained=str(first.path))
    assert list(second.metrics["stages"]) == ["tune"]
    assert second.test.ranks.equals(first.test.ranks)


def test_an_encoder_serves_another_target_by_user_id(tmp_path):
    source, target = World(users=80, items=40, tastes=4, cross_listed=0).events()
    first = prepared(source, target)
    second = prepared(source, target.iloc[200:], users="shared", seed=5)
    first.save(tmp_path / "data")
    train("pgprec", tmp_path / "data", tmp_path / "run", epochs=1)
    original, _ = fit("pgprec", first, epochs=1)
    reused, _ = fit("pgprec", second, epochs=1, pretrained=str(tmp_path / "run"))
    expected = original.users[first.user_ids.get_indexer(second.user_ids)]
    assert_close(torch.cosine_similarity(reused.users, expected), torch.ones(len(expected)))


def test_an_encoder_of_another_kind_or_of_other_users_is_refused(run_of, small):
    with pytest.raises(CdrecError, match="trained as SGL"):
        fit("pgprec", small, pretrained=str(run_of("sgl").path))
    with pytest.raises(CdrecError, match="needs --dim 64"):
        fit("pgprec", small, dim=8, pretrained=str(run_of("pgprec").path))
    with pytest.raises(CdrecError, match="lacks 165 of"):
        fit("pgprec", planted_dataset(World(users=300, items=120, tastes=4)), pretrained=str(run_of("pgprec").path))


def test_an_encoder_that_saw_cross_listed_rows_is_refused(tmp_path):
    world = World(users=80, items=40, tastes=4)
    planted_dataset(world, keep_cross_listed=True).save(tmp_path / "leaky")
    train("pgprec", tmp_path / "leaky", tmp_path / "run", epochs=1)
    with pytest.raises(CdrecError, match="could give away held-out items"):
        fit("pgprec", planted_dataset(world), epochs=1, pretrained=str(tmp_path / "run"))
