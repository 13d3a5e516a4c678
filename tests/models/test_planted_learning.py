"""Every shipped recipe, mostly with its defaults, on users whose tastes are known to span both domains."""

from functools import cache

import pytest
from helpers import CPU, fit, planted_dataset, reads_sequences, results_on_test

from cdrec.data.synthetic import World
from cdrec.runs.recipe import shipped_recipes

WORLD = World()
CHANCE = 10 / WORLD.items
QUICKER = {
    "disencdr": {"dim": 16, "layers": 1, "lr": 0.02},
    "unicdr": {"epochs": 20},
    "sgl": {"pretrain_epochs": 6, "epochs": 15, "dim": 32},
    "pgprec": {"pretrain_epochs": 10, "epochs": 15},
    "lightgcn": {"pretrain_epochs": 10},
    "xsimgcl": {"epochs": 15},
    "ngcf": {"epochs": 20, "dim": 32},
    "ppgn": {"epochs": 15},
    "bitgcf": {"epochs": 12, "dim": 32},
    "cdrib": {"dim": 32, "layers": 1, "lr": 0.02, "epochs": 12, "kl_weight": 0.01},
    "clfm": {"dim": 16, "lr": 0.02, "epochs": 10},
    "dtcdr": {"dim": 32},
    "deepapf": {"dim": 16, "lr": 0.02, "epochs": 8},
    "natr": {"dim": 16, "lr": 0.02, "max_history": 5, "epochs": 10},
    **{name: {"dim": 16, "lr": 0.02, "epochs": 10} for name in ("ptupcdr", "sscdr", "dcdcsr")},
    "fusion": {"epochs": 6, "cases": 5000},
}


@pytest.fixture(scope="module")
def recall():
    plain, described = planted_dataset(WORLD), planted_dataset(WORLD, described=True)

    @cache
    def of(name, **options):
        dataset = described if name == "content" else plain
        model, _ = fit(name, dataset, **{"epochs": 30, "valid_users": 500} | QUICKER.get(name, {}) | options)
        results = results_on_test(model, dataset, CPU)
        return {group: results.summary("target", group)["recall@10"] for group in ("all", "cold")}

    return of


@pytest.fixture(scope="module")
def target_only(recall):
    return max(recall("lightgcn")["cold"], recall("sgl", pretrain=False)["cold"])


@pytest.mark.parametrize("name", [name for name in shipped_recipes() if not reads_sequences(name)])
def test_it_learns_the_planted_pattern(recall, name):
    """Popularity can learn only the long tail. The others must find the tastes."""
    assert recall(name)["all"] > 2 * (CHANCE if name in ("popularity", "frequency") else recall("popularity")["all"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("cmf", "cdmf", "conet", "ppgn", "bitgcf", "sgl", "pgprec")),
        *((name, {}) for name in ("disencdr", "unicdr", "walk", "fusion")),
        *((name, {"map_users": "all"}) for name in ("emcdr", "ptupcdr", "sscdr")),
        *((name, {}) for name in ("cdrib", "dtcdr", "deepapf", "dcdcsr")),
        *((name, {"use_source": True}) for name in ("bprmf", "itemknn", "ials")),
        ("lightgcn", {"pretrain": True}),
    ],
)
def test_the_source_helps_cold_users(recall, target_only, name, options):
    assert recall(name, **options)["cold"] > 1.2 * target_only
