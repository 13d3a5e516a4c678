"""One model against a reference, user by user: the paired t-test and the paired TOST."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from statsmodels.stats.weightstats import _tconfint_generic, _tstat_generic

ALPHA = 0.05
_ENOUGH_UNUSUAL_USERS = 10
Interval = tuple[float, float]


class Uncertainty(NamedTuple):
    """The estimated variance of a mean, and its degrees of freedom."""

    variance: float
    freedom: float


@dataclass(frozen=True)
class PairedTest:
    """The result of a paired t-test and a paired TOST, before any correction."""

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
        """The margin above which TOST shows equivalence, before Holm's correction."""
        return max(map(abs, self.equivalence_interval))

    @property
    def too_little_data(self) -> bool:
        """Whether even a difference of zero would not have shown equivalence."""
        low, high = self.equivalence_interval
        return (high - low) / 2 > self.margin


def paired_test(model: np.ndarray, reference: np.ndarray, margin: float, identical: bool = False) -> PairedTest:
    """Test two users x seeds tables of a metric between 0 and 1.

    `identical` says that both are known to rank alike, and do not merely agree on these users.
    """
    differences = model.mean(1) - reference.mean(1)
    users = len(differences)
    mean = float(differences.mean())
    if identical:
        return PairedTest(users, 0, 0, users - 1, 0, (0, 0), (0, 0), margin, 1, 0)
    # Three independent sources of noise: which users were drawn, and each side's seeds.
    of_seeds = [_uncertainty_of_mean(table.mean(0)) for table in (model, reference) if table.shape[1] > 1]
    unusual = np.count_nonzero(np.abs(differences - np.median(differences)) > 1e-12)
    # A few unusual users say little about the spread, and t would call three agreeing users equivalent. Four imagined
    # users who differ by 1 make up for that; with no real one, this is about the rule of three.
    conservative = Uncertainty((differences.var() * users + 4) / users**2, users + 3)
    plain = _uncertainty_of_mean(differences) if unusual else conservative
    for_difference = _combine([plain, *of_seeds])
    for_equivalence = _combine([plain if unusual >= _ENOUGH_UNUSUAL_USERS else conservative, *of_seeds])
    p_lower = _p_value(mean, for_equivalence, "larger", -margin)
    p_upper = _p_value(mean, for_equivalence, "smaller", margin)
    return PairedTest(
        users=users,
        difference=mean,
        standard_error=math.sqrt(for_difference.variance),
        degrees_of_freedom=for_difference.freedom,
        effect_size=mean / float(differences.std(ddof=1)) if unusual else 0,
        interval=_interval(mean, for_difference, ALPHA),
        equivalence_interval=_interval(mean, for_equivalence, 2 * ALPHA),
        margin=margin,
        p_difference=_p_value(mean, for_difference, "two-sided", 0),
        p_equivalence=max(p_lower, p_upper),
    )


def _uncertainty_of_mean(sample: np.ndarray) -> Uncertainty:
    return Uncertainty(sample.var(ddof=1) / len(sample), len(sample) - 1)


def _combine(parts: list[Uncertainty]) -> Uncertainty:
    """The sum of independent variances, with Satterthwaite's degrees of freedom."""
    variance = float(sum(part.variance for part in parts))
    return Uncertainty(variance, float(variance**2 / sum(part.variance**2 / part.freedom for part in parts)))


def _p_value(mean: float, noise: Uncertainty, alternative: str, null: float) -> float:
    return float(_tstat_generic(mean, 0, math.sqrt(noise.variance), noise.freedom, alternative, null)[1])


def _interval(mean: float, noise: Uncertainty, alpha: float) -> Interval:
    low, high = _tconfint_generic(mean, math.sqrt(noise.variance), noise.freedom, alpha, "two-sided")
    return float(low), float(high)
