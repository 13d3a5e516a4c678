"""Every shipped recipe, with its defaults, on shoppers whose tastes are known to span both domains."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import CPU, fit, planted_dataset, prepared, reads_sequences

from cdrec.data.dataset import Split
from cdrec.data.synthetic import World
from cdrec.evaluation.evaluator import evaluate
from cdrec.runs.recipe import shipped_recipes

WORLD = World()
CHANCE = 10 / WORLD.items


@pytest.fixture(scope="module")
def recall():
    dataset = planted_dataset(WORLD)

    @cache
    def of(name, **options):
        results = evaluate(fit(name, dataset, epochs=40, **options)[0], dataset, Split.TEST, CPU)
        return {group: results.summary("target", group)["recall@10"] for group in ("all", "cold")}

    return of


@pytest.fixture(scope="module")
def target_only(recall):
    return max(recall("lightgcn")["cold"], recall("sgl", pretrain=False)["cold"])


@pytest.mark.parametrize("name", [name for name in shipped_recipes() if not reads_sequences(name)])
def test_it_learns_the_planted_pattern(recall, name):
    """Popularity can learn only the long tail. The others must find the tastes."""
    assert recall(name)["all"] > 2 * (CHANCE if name == "popularity" else recall("popularity")["all"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("cmf", "cdmf", "conet", "ppgn", "bitgcf", "sgl")),
        *((name, {}) for name in ("disencdr", "unicdr", "walk", "fusion")),
        ("emcdr", {"map_users": "all"}),
        *((name, {"use_source": True}) for name in ("bprmf", "itemknn", "ials")),
        ("lightgcn", {"pretrain": True}),
        ("pgprec", {"pretrain_loss": "bpr"}),
    ],
)
def test_the_source_helps_cold_users(recall, target_only, name, options):
    assert recall(name, **options)["cold"] > 1.2 * target_only


def test_pgprec_is_ahead_for_cold_users_by_less(recall, target_only):
    """InfoNCE alone leaves little of the tastes in the user table; see docs/models.md."""
    assert recall("pgprec")["cold"] > target_only


@pytest.fixture(scope="module")
def alternating():
    """Events alternate between domains of 100 items. An item's last digit is the next one's first, so only the other
    domain tells which ten items can come next.
    """
    rng, users, length = np.random.default_rng(0), 2000, 8
    digits = rng.integers(10, size=(users, length + 1))
    user, time = np.divmod(np.arange(users * length), length)
    events = pd.DataFrame({"user": user, "item": (10 * digits[:, :-1] + digits[:, 1:]).ravel(), "time": 10**9 + time})
    events = events[time < length - user % 5]
    in_source = (events["user"] + events["time"]) % 2 == 0
    return prepared(
        events[in_source], events[~in_source], split="next-item", item_ids="separate", keep_cross_listed=True
    )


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
    results = evaluate(model, alternating, Split.TEST, CPU)
    assert min(results.summary(domain)["hr@10"] for domain in ("source", "target")) > 0.6  # chance is 0.1
