"""One model against a reference, user by user: the paired t-test and the paired TOST."""

import math
from dataclasses import dataclass

import numpy as np
from statsmodels.stats.weightstats import _tconfint_generic, _tstat_generic

ALPHA = 0.05
Interval = tuple[float, float]


@dataclass(frozen=True)
class PairedTest:
    users: int
    difference: float  # model minus reference
    standard_error: float
    degrees_of_freedom: float
    effect_size: float  # the difference over the standard deviation of the users' differences
    interval: Interval  # 95%: excludes 0 when the t-test rejects
    equivalence_interval: Interval  # 90%: inside the margin when TOST rejects
    margin: float
    p_difference: float
    p_equivalence: float

    @property
    def smallest_margin(self) -> float:
        """At any wider margin, TOST rejects (before Holm's correction)."""
        return max(map(abs, self.equivalence_interval))

    @property
    def too_little_data(self) -> bool:
        """Even a difference of zero would not have shown equivalence."""
        low, high = self.equivalence_interval
        return (high - low) / 2 > self.margin


def paired_test(model: np.ndarray, reference: np.ndarray, margin: float, identical: bool = False) -> PairedTest:
    """Test two users x seeds tables of a metric between 0 and 1.

    `identical` says that both are known to rank alike, and do not merely agree on these users.
    """
    differences = model.mean(1) - reference.mean(1)
    users, mean = len(differences), float(differences.mean())
    if identical:
        return PairedTest(users, 0, 0, users - 1, 0, (0, 0), (0, 0), margin, 1, 0)
    if np.ptp(differences) < 1e-12:
        return _without_spread(users, mean, margin)
    # Three independent sources of noise: which users were drawn, and each side's seeds.
    samples = [sample for sample in (differences, model.mean(0), reference.mean(0)) if len(sample) > 1]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    error = math.sqrt(variances.sum())
    freedom = float(variances.sum() ** 2 / (variances**2 / [len(sample) - 1 for sample in samples]).sum())

    def p_value(alternative: str, null: float) -> float:
        return float(_tstat_generic(mean, 0, error, freedom, alternative, null)[1])

    def interval(alpha: float) -> Interval:
        low, high = _tconfint_generic(mean, error, freedom, alpha, "two-sided")
        return float(low), float(high)

    effect = mean / float(differences.std(ddof=1))
    p_equivalence = max(p_value("larger", -margin), p_value("smaller", margin))
    return PairedTest(
        users,
        mean,
        error,
        freedom,
        effect,
        interval(ALPHA),
        interval(2 * ALPHA),
        margin,
        p_value("two-sided", 0),
        p_equivalence,
    )


def _without_spread(users: int, mean: float, margin: float) -> PairedTest:
    """When every user shows the same difference there is no t statistic, and three such users prove nothing.

    So ask instead how many other users could differ, by as much as possible, and yet all have been missed.
    """
    reach = 1 + abs(mean)

    def p_beyond(distance: float) -> float:
        return float(np.clip(1 - distance / reach, 0, 1) ** users)

    def interval(alpha: float) -> Interval:
        half = reach * (1 - (alpha / 2) ** (1 / users))
        return mean - half, mean + half

    p_difference, p_equivalence = min(1.0, 2 * p_beyond(abs(mean))), p_beyond(margin - abs(mean))
    return PairedTest(
        users, mean, 0, users - 1, 0, interval(ALPHA), interval(2 * ALPHA), margin, p_difference, p_equivalence
    )
