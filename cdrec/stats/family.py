"""Several models against one reference on one metric, with Holm's correction and a verdict each."""

import gc
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests

from cdrec.errors import CdrecError
from cdrec.stats.margin import Margin
from cdrec.stats.paired import ALPHA, Interval, PairedTest, paired_test

Direction = Literal["better", "worse"]
Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
_ENOUGH_SCORING_USERS = 10  # two different models can agree by chance where fewer users score at all


class Outcome(TypedDict):
    """A `Comparison` and its `PairedTest` as one flat record."""

    model: str
    users: int
    difference: float
    standard_error: float
    degrees_of_freedom: float
    effect_size: float
    interval: Interval
    equivalence_interval: Interval
    margin: float
    p_difference: float
    p_equivalence: float
    smallest_margin: float
    too_little_data: bool
    p_difference_holm: float
    p_equivalence_holm: float
    direction: Direction | None
    verdict: Verdict


@dataclass(frozen=True)
class Comparison:
    """One model's paired test against its reference, with the p-values corrected over its family."""

    model: str
    test: PairedTest
    p_difference_holm: float
    p_equivalence_holm: float

    @property
    def direction(self) -> Direction | None:
        """The sign of a significant difference, even one inside the margin, or else None."""
        return None if self.p_difference_holm >= ALPHA else "better" if self.test.difference > 0 else "worse"

    @property
    def verdict(self) -> Verdict:
        return "equivalent" if self.p_equivalence_holm < ALPHA else self.direction or "inconclusive"

    def as_row(self) -> Outcome:
        test = self.test
        return {
            "model": self.model,
            "users": test.users,
            "difference": test.difference,
            "standard_error": test.standard_error,
            "degrees_of_freedom": test.degrees_of_freedom,
            "effect_size": test.effect_size,
            "interval": test.interval,
            "equivalence_interval": test.equivalence_interval,
            "margin": test.margin,
            "p_difference": test.p_difference,
            "p_equivalence": test.p_equivalence,
            "smallest_margin": test.smallest_margin,
            "too_little_data": test.too_little_data,
            "p_difference_holm": self.p_difference_holm,
            "p_equivalence_holm": self.p_equivalence_holm,
            "direction": self.direction,
            "verdict": self.verdict,
        }


def compare_family(
    models: Mapping[str, pd.DataFrame], reference: pd.DataFrame, margin: Margin, identical: Collection[str] = ()
) -> list[Comparison]:
    """Test each model against the reference, with Holm's correction over the models.

    Each table has a row for each user, indexed by user id, and a column for each seed.
    """
    has_enough = np.count_nonzero(reference.to_numpy().any(axis=1)) >= _ENOUGH_SCORING_USERS
    identical = [name for name in models if name in identical or (has_enough and same_scores(models[name], reference))]
    tests = [paired_by_user(name, table, reference, margin, name in identical) for name, table in models.items()]
    return corrected(list(models), tests)


def same_scores(table: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether two tables agree for every user, in any order of users and seeds, to the precision of a float32."""
    if table.shape != other.shape or not table.index.is_unique:
        return False
    ours, theirs = (np.sort(each.to_numpy(float), axis=1) for each in (table.reindex(other.index), other))
    return np.allclose(ours, theirs, rtol=0, atol=1e-7)


def paired_by_user(
    name: str, table: pd.DataFrame, reference: pd.DataFrame, margin: Margin, is_identical: bool = False
) -> PairedTest:
    """Test a model's users x seeds table against its reference's."""
    paired = table.reindex(reference.index) if table.index.is_unique and len(table) == len(reference) else None
    if paired is None or paired.isna().any(axis=None) or reference.isna().any(axis=None):
        odd = table.index.symmetric_difference(reference.index)
        raise CdrecError(
            f"{name} and the reference do not have one score for each of the same users, so they cannot be paired."
            + (f" {len(odd):,} are in one only, such as {odd[0]!r}." if len(odd) else "")
        )
    width = margin.width(float(reference.to_numpy().mean()))
    return paired_test(paired.to_numpy(), reference.to_numpy(), width, is_identical)


def corrected(names: Sequence[str], tests: Sequence[PairedTest]) -> list[Comparison]:
    """A family of tests with Holm's correction."""
    if not tests:
        return []
    differences = _holm([test.p_difference for test in tests])
    equivalences = _holm([test.p_equivalence for test in tests])
    return [Comparison(*row) for row in zip(names, tests, differences, equivalences, strict=True)]


def _holm(p_values: list[float]) -> list[float]:
    """Holm-corrected p-values.

    statsmodels runs a full garbage collection in each call, which is slow unless the existing objects are frozen.
    """
    may_freeze = not gc.get_freeze_count()  # unfreezing would undo the calling program's freeze too
    if may_freeze:
        gc.freeze()
    try:
        return multipletests(p_values, method="holm")[1].tolist()
    finally:
        if may_freeze:
            gc.unfreeze()
