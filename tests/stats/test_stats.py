import gc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.weightstats import ttost_paired

from cdrec.errors import CdrecError
from cdrec.stats.family import compare_family
from cdrec.stats.margin import Margin
from cdrec.stats.paired import paired_test

TRIALS = 2000
HIGHEST_RATE = stats.binom.ppf(0.999, TRIALS, 0.05) / TRIALS  # what a test at exactly 5% stays below


def simulate(rng, gap, seeds, seed_noise, users=600):
    """Hits of two models on users of varying difficulty. A seed shifts a model's hit rate for all users."""
    ease = rng.uniform(0.15, 0.45, (users, 1))
    return [
        (rng.random((users, count)) < ease + shift + rng.normal(0, seed_noise, count) * (count > 1)).astype(float)
        for shift, count in zip((gap, 0), seeds, strict=True)
    ]


def test_one_seed_agrees_with_scipy_and_statsmodels():
    model, reference = simulate(np.random.default_rng(0), 0.02, (1, 1), 0)
    test = paired_test(model, reference, 0.06)
    expected = stats.ttest_rel(model[:, 0], reference[:, 0])
    assert test.p_difference == pytest.approx(expected.pvalue)
    assert test.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert test.effect_size == pytest.approx(expected.statistic / 600**0.5)
    assert test.p_equivalence == pytest.approx(ttost_paired(model[:, 0], reference[:, 0], -0.06, 0.06)[0])
    assert paired_test(model, reference, test.smallest_margin).p_equivalence == pytest.approx(0.05)


def test_several_seeds_by_hand():
    test = paired_test(np.array([[0.2, 0.4], [0.4, 0.6], [0.6, 0.8]]), np.array([[0.3], [0.3], [0.3]]), 0.1)
    between_users = 0.04 / 3
    between_seeds = 0.02 / 2
    assert test.difference == pytest.approx(0.2)
    assert test.standard_error**2 == pytest.approx(between_users + between_seeds)
    assert test.degrees_of_freedom == pytest.approx(
        (between_users + between_seeds) ** 2 / (between_users**2 / 2 + between_seeds**2)
    )


@pytest.mark.parametrize(
    ("seeds", "seed_noise"), [((1, 1), 0), ((3, 3), 0), ((3, 3), 0.02), ((5, 5), 0.04), ((5, 1), 0.02)]
)
def test_error_rates_hold(seeds, seed_noise):
    rng = np.random.default_rng(1)
    false_differences = [
        paired_test(*simulate(rng, 0, seeds, seed_noise), 0.1).p_difference < 0.05 for _ in range(TRIALS)
    ]
    false_equivalences = [
        paired_test(*simulate(rng, 0.1, seeds, seed_noise), 0.1).p_equivalence < 0.05 for _ in range(TRIALS)
    ]
    assert 0.002 < np.mean(false_differences) <= HIGHEST_RATE
    assert 0.002 < np.mean(false_equivalences) <= HIGHEST_RATE


def test_ignoring_seed_noise_would_not_hold_them():
    rng = np.random.default_rng(1)
    averaged = ([table.mean(1, keepdims=True) for table in simulate(rng, 0, (5, 5), 0.04)] for _ in range(300))
    assert np.mean([paired_test(*tables, 0.1).p_difference < 0.05 for tables in averaged]) > 0.25


def test_holm_holds_the_family_rate_at_a_relative_margin():
    rng = np.random.default_rng(2)
    errors = []
    for _ in range(400):
        ease = rng.uniform(0.15, 0.45, (2000, 1))
        reference, *models = (
            pd.DataFrame(ease + gap + rng.normal(0, 0.05, (2000, 1))) for gap in (0, 0, 0, 0, 0.015, -0.015)
        )
        family = compare_family(dict(zip("abcde", models, strict=True)), reference, Margin())
        errors.append(
            [any(each.direction for each in family[:3]), any(each.verdict == "equivalent" for each in family[3:])]
        )
    assert (np.mean(errors, axis=0) <= stats.binom.ppf(0.999, 400, 0.05) / 400).all()


def test_verdicts_and_holm():
    rng = np.random.default_rng(3)
    reference = pd.DataFrame(rng.uniform(0.4, 0.6, (400, 1)))
    noise = rng.normal(0, 1, (400, 1))
    noise -= noise.mean()
    shifts = {"better": (0.1, 0.05), "worse": (-0.1, 0.05), "slight": (0.005, 0.01), "noisy": (0.01, 0.5)}
    models = {name: (reference + gap + spread * noise).iloc[::-1] for name, (gap, spread) in shifts.items()}
    family = compare_family(models, reference, Margin())
    assert [(each.verdict, each.direction) for each in family] == [
        ("better", "better"),
        ("worse", "worse"),
        ("equivalent", "better"),
        ("inconclusive", None),
    ]
    assert family[3].test.too_little_data
    assert family[2].test.margin == pytest.approx(0.05 * reference.mean().item())
    assert family[2].p_difference_holm == pytest.approx(2 * family[2].test.p_difference, abs=0)
    assert family[2].p_equivalence_holm == pytest.approx(4 * family[2].test.p_equivalence, abs=0)


@pytest.mark.parametrize(
    ("users", "identical", "verdict"),
    [(1, [], "inconclusive"), (5, [], "inconclusive"), (5, ["same"], "equivalent"), (5000, [], "equivalent")],
)
def test_agreeing_on_a_few_users_is_not_equivalence_unless_the_runs_are_identical(users, identical, verdict):
    table = pd.DataFrame(np.arange(users) % 2 / 2)
    (result,) = compare_family({"same": table}, table, Margin(), identical)
    assert (result.verdict, result.p_difference_holm) == (verdict, 1)


def test_one_slightly_different_user_is_no_proof_of_equivalence():
    reference = np.linspace(0, 0.5, 20)[:, None]
    assert paired_test(reference + 0.01 * (reference == 0), reference, 0.0125).p_equivalence > 0.4


def test_equivalence_holds_its_rate_when_users_rarely_differ():
    rng = np.random.default_rng(4)
    reference = np.zeros((300, 1))
    for gap in (0.003, 0.008, 0.012, 0.02):
        tests = [paired_test(1.0 * (rng.random((300, 1)) < gap), reference, gap) for _ in range(TRIALS)]
        assert np.mean([test.p_equivalence < 0.05 for test in tests]) <= HIGHEST_RATE


def test_different_users_are_refused():
    with pytest.raises(CdrecError, match="cannot be paired"):
        compare_family({"other": pd.DataFrame([0.1, 0.2], ["a", "b"])}, pd.DataFrame([0.1, 0.2], ["a", "c"]), Margin())


def test_margins():
    assert (Margin.parse("10%").width(0.2), Margin.parse("0.05").width(0.2)) == pytest.approx((0.02, 0.05))
    for text in ("5", "0", "-1%", "nan", "wide"):
        with pytest.raises(CdrecError, match="A margin is"):
            Margin.parse(text)


def test_a_callers_frozen_objects_stay_frozen():
    scores = pd.DataFrame(np.random.default_rng(0).random((30, 1)))
    gc.freeze()
    try:
        compare_family({"model": scores / 2}, scores, Margin())
        assert gc.get_freeze_count() > 0
    finally:
        gc.unfreeze()
