"""iALS, XSimGCL, EMCDR, DisenCDR and UniCDR against plain versions and hand-worked cases."""

import numpy as np
import pytest
import torch
from helpers import (
    BATCH,
    BOTH,
    CPU,
    GRAPH,
    HISTORY,
    TARGET,
    assert_close,
    assert_same_loss,
    dense_sym,
    fit,
    history,
    randomised,
    scores,
)
from plain_models import PlainDisenCDR, aggregate, unicdr_loss
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.classic.ials import IALS
from cdrec.models.classic.least_squares import Objective
from cdrec.models.graph.xsimgcl import NoisyContrast, XSimGCL
from cdrec.models.transfer.disencdr import Depth, DisenCDR
from cdrec.models.transfer.emcdr import EMCDR
from cdrec.models.transfer.unicdr import Contexts, UniCDR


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
    (positive, negative) = nodes[4 + BATCH.items].unbind(1)
    plain = -F.logsigmoid((users * (positive - negative)).sum(1)).mean() + 0.1 * (users**2 + positive**2).sum() / 6
    for rows in ([0, 1], [4, 5, 6]):
        cosines = F.cosine_similarity(nodes[rows, None], view[rows], dim=2)
        plain = plain - 0.3 * (cosines / 0.15).log_softmax(1).diag().mean()
    assert_same_loss(model, model.loss(BATCH), plain)
    assert_close(scores(model), encode(0)[0][:4] @ encode(0)[0][4:].T)


def test_emcdr_recovers_a_linear_map_and_serves_new_users_by_it():
    data = history(np.ones((4, 4)), TARGET)
    source, target = (randomised(BPRMF(data, (domain,), dim=2, l2=0)) for domain in DOMAINS)
    target.table.data[:3] = source.table.data[:3] @ (matrix := torch.tensor([[1.0, 2], [-1, 0.5]]))
    model = EMCDR(data, source, target, hidden=0, mapped="cold")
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
    contexts = Contexts(rows, 100, CPU)
    contexts.shuffle(np.random.default_rng(0))
    user = torch.from_numpy(rows.user)
    item = torch.from_numpy(rows.item)
    for one, positive, items, is_real in zip(user, item, *contexts.masked(user, item), strict=True):
        shown = set((items[is_real] - 100).tolist())
        assert len(shown) == [0, 0, 1, 6, 9, 10, 10][one]
        assert shown <= set(np.flatnonzero(owned[one])) - {positive.item()}
