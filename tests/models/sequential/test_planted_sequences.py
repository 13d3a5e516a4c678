"""Every sequence model, on a planted rule that spans both domains."""

import numpy as np
import pandas as pd
import pytest
from helpers import CPU, fit, reads_sequences, results_on_test

from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.settings import PrepareSettings
from cdrec.runs.recipe import shipped_recipes


@pytest.fixture(scope="module")
def alternating():
    """Events alternate between domains of 100 items. An item's last digit is the next one's first, so only the other
    domain tells which ten items can come next.
    """
    rng = np.random.default_rng(0)
    users = 2000
    length = 8
    digits = rng.integers(10, size=(users, length + 1))
    user, time = np.divmod(np.arange(users * length), length)
    events = pd.DataFrame({"user": user, "item": (10 * digits[:, :-1] + digits[:, 1:]).ravel(), "time": 10**9 + time})
    events = events[time < length - user % 5]
    in_source = (events["user"] + events["time"]) % 2 == 0
    titles = pd.DataFrame({"item": range(100), "title": [f"from{n // 10} to{n % 10}" for n in range(100)]})
    settings = PrepareSettings(split="next-item", item_ids="separate", keep_cross_listed=True)
    return prepare(Inputs(events[in_source], events[~in_source], meta=[titles]), settings)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"nodes": 20} if name == "mifn" else {}) for name in shipped_recipes() if reads_sequences(name)),
        *((name, {"encoder": "gru"}) for name in ("pinet", "psjnet")),
        ("sasrec", {"sampled_softmax": 20}),
    ],
)
def test_a_sequence_model_learns_a_rule_across_the_domains(alternating, name, options):
    model, _ = fit(
        name,
        alternating,
        dim=32,
        dropout=0.1,
        lr=0.01,
        item_lr=0.01,
        batch_size=128,
        epochs=10,
        patience=10,
        valid_users=100,
        **options,
    )
    results = results_on_test(model, alternating, CPU)
    assert min(results.summary(domain)["hr@10"] for domain in ("source", "target")) > 0.6  # chance is 0.1
