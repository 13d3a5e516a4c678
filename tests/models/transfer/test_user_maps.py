"""PTUPCDR, SSCDR and DCDCSR against hand-worked cases, and against plain versions that take one user at a time."""

import numpy as np
import pytest
import torch
from helpers import BATCH, CPU, HISTORY, SOURCE, assert_close, fit, history, prepared, randomised, scores, train
from logs import shop
from torch.nn import functional as F

from cdrec.data.history import DOMAINS
from cdrec.data.split import Split
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Triples
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.transfer.dcdcsr import BenchmarkMap, benchmark_vectors, scaled
from cdrec.models.transfer.ptupcdr import PTUPCDR
from cdrec.models.transfer.sscdr import SSCDR, MetricSpace, clipped
from cdrec.training import loop
from cdrec.training.sampling import TripleSampler


def ptupcdr(data=HISTORY):
    return randomised(PTUPCDR(data, *(BPRMF(data, (each,), dim=3, l2=0) for each in DOMAINS), hidden=5))


def bridged(model, user, items):
    vectors = model.source.table[model.n_users :][items]
    (first, _, last), (inner, _, outer) = model.attention, model.meta
    weights = (F.relu(vectors @ first.weight.T + first.bias) @ last.weight[0]).softmax(0)
    matrix = outer.weight @ F.relu(inner.weight @ (weights @ vectors) + inner.bias) + outer.bias
    return model.source.table[user] @ matrix.view(3, 3)


def test_ptupcdr_maps_each_user_by_a_matrix_from_their_source_items():
    model = ptupcdr()
    own, items = model.target.table.split([4, 3])
    mapped = torch.stack([bridged(model, user, np.flatnonzero(row)) for user, row in enumerate(SOURCE)])
    assert_close(scores(model), torch.stack([mapped[0], mapped[1], own[2], mapped[3]]) @ items.T)
    model.maps = "cold"
    assert_close(scores(model), torch.cat([own[:3], mapped[3:]]) @ items.T)
    pairs = (mapped @ items.T)[BATCH.user[:, None], BATCH.items]
    assert_close(model.loss(BATCH), -F.logsigmoid(pairs[:, 0] - pairs[:, 1]).mean())


def test_ptupcdr_reads_the_latest_twenty_source_items():
    model = ptupcdr(history(np.ones((1, 25)), [[1, 0]]))
    assert_close(model.mapped(torch.tensor([0]))[0], bridged(model, 0, np.arange(5, 25)))


@pytest.mark.parametrize("name", ["ptupcdr", "sscdr"])
def test_fitting_the_map_leaves_both_factorisations_as_they_were(name, small):
    model, trainer = fit(name, small, epochs=2)
    assert all(getattr(model, domain).table.equal(trainer.weights[domain]["table"]) for domain in DOMAINS)


def test_clipping():
    assert_close(clipped(torch.tensor([[3, 4], [0.3, 0.4]])), [[0.6, 0.8], [0.3, 0.4]])


def test_a_metric_spaces_loss_and_scores():
    model = MetricSpace(history([[1]], [[1, 0, 0]]), "target", dim=2, margin=0.5)
    model.table.data = torch.tensor([[0, 0], [0.6, 0], [0, 5], [0, 0.5]])
    batch = Triples(torch.tensor([0]), torch.tensor([[0, 1, 2]]))
    assert_close(model.loss(batch), (0 + (0.5 + 0.36 - 0.25)) / 2)
    assert_close(model.scorer("target", None)(batch.user), [[-0.36, -1, -0.25]])


def test_sscdr_fits_users_and_their_items_and_maps_a_users_neighbourhood():
    spaces = tuple(randomised(MetricSpace(HISTORY, each, dim=3, margin=1)) for each in DOMAINS)
    model = SSCDR(InteractionGraph(HISTORY.source, CPU), HISTORY, spaces, hidden=4, item_weight=0.25, hops=1)
    source, target = (clipped(space.table) for space in spaces)

    def far(vector, user):
        return (clipped(model.map(vector)) - target[user]).square().sum()

    losses = [
        far(source[user], user) + 0.25 * F.relu(1 + far(source[4 + own], user) - far(source[4 + other], user))
        for user, own, other in ((0, 1, 3), (1, 1, 0))
    ]
    assert_close(model.loss(Triples(torch.tensor([0, 1]), torch.tensor([[1, 3], [1, 0]]))), sum(losses) / 2)
    expected = -torch.stack([far(source[[3, 6, 7]].mean(0), item) for item in (4, 5, 6)])
    assert_close(scores(model)[3].diff(), expected.diff())


def test_dcdcsrs_benchmarks():
    """Users 0 and 1 are shared. User 2 has cosines of 0.6 and 0.8 with them, and user 3 no target rows."""
    data = history([[1, 1, 1], [1, 0, 0], [0, 0, 0], [1, 0, 0]], [[1, 0], [0, 1], [1, 1], [0, 0]])
    source = torch.tensor([[7.0, 0], [0, 14], [9, 9], [5, 6]])
    target = torch.tensor([[1.0, 0], [0, 2], [3, 4], [8, 8]])
    assert_close(benchmark_vectors(data, source, target, 10), [[5.5, 0], [0, 8], [3, 6], [5, 6]])
    assert_close(benchmark_vectors(data, source, target, 1)[2], [2, 8 / 3 + 14 / 3])


def test_dcdcsr_maps_scaled_vectors_and_undoes_the_scale():
    users = torch.tensor([[1.0, 2, 5], [3, 3, 3]])
    assert_close(scaled(users)[0], [[-1, -0.5, 1], [0, 0, 0]])
    model = BenchmarkMap(users, torch.tensor([[4.0, 0, 2], [0, 1, 2]]), hidden=0)
    model.map[0].weight.data = torch.eye(3)
    mapped = torch.tensor([-1, -0.5, 1]).tanh()
    assert_close(model.loss((torch.tensor([0]),)), (mapped - torch.tensor([1, -1, 0])).square().mean())
    assert_close(model.moved_users(), torch.stack([3 + 2 * mapped, users[1]]))


def test_dcdcsrs_last_phase_trains_items_alone(small):
    model, trainer = fit("dcdcsr", small, epochs=1)
    assert [name for name, each in model.named_parameters() if each.requires_grad] == ["items"]
    assert not model.items.equal(trainer.weights["target"]["table"][len(model.users) :])


def test_sscdr_maps_new_users_although_shared_products_give_them_target_rows():
    dataset = prepared(shop(60, "a", 1), shop(60, "a", 2), "cold-user", item_ids="shared", keep_cross_listed=True)
    model, trainer = fit("sscdr", dataset, epochs=1)
    new = torch.from_numpy(np.unique(dataset.interactions("target", Split.TEST).user))
    assert trainer.history.target.user_degree[new].any()
    assert_close(model.vectors()[0][new], model.mapped(new))


@pytest.mark.parametrize(("name", "options"), [("emcdr", {}), ("lightgcn", {"pretrain": True})])
def test_a_refit_sets_no_source_row_aside(name, options, small, small_folder, tmp_path, monkeypatch):
    sizes = []
    run_stage = loop.run_stage

    def noting_rows(model, sampler, *rest):
        sizes.append(len(sampler) if isinstance(sampler, TripleSampler) else 0)
        return run_stage(model, sampler, *rest)

    monkeypatch.setattr("cdrec.training.trainer.run_stage", noting_rows)
    train(name, small_folder, tmp_path / "run", refit=True, epochs=1, **options)
    assert sizes[0] < len(small.history().source)
    assert sizes[len(sizes) // 2] == len(small.history(Split.TRAIN, Split.VALID).source)
