"""Quick validation against the full ranking."""

import numpy as np
import pytest
import torch
from helpers import CPU, history, interactions, randomised, ranking_of

from cdrec.evaluation.cases import Cases
from cdrec.evaluation.ranking import leading_ranks
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.classic.ncf import NCF


@pytest.mark.parametrize("kind", ["dot", "mlp"])
def test_quick_validation_finds_every_leading_rank(kind):
    rng = np.random.default_rng(0)
    owned = rng.random((150, 5000)) < 0.01
    data = history(owned[:, :1], owned)
    model = randomised(
        BPRMF(data, ("target",), dim=4, l2=0) if kind == "dot" else NCF(data, ("target",), dim=4, hidden=(8,), l2=0)
    )
    with torch.no_grad():
        order = model.eval().scorer("target", data)(torch.arange(150)).argsort(1, descending=True).numpy()
    held_out = np.zeros_like(owned)
    np.put_along_axis(held_out, np.take_along_axis(order, rng.integers([15, 15, 5000], size=(150, 3)), 1), True, 1)
    cases = Cases("target", interactions(held_out & ~owned), data)
    full = ranking_of(model, cases, CPU).full
    quick = leading_ranks(model, cases, CPU, 10)
    assert np.array_equal(full.clip(max=11), quick.clip(max=11))
    assert (full <= 10).sum() > 100 and (full != quick).sum() > 100
