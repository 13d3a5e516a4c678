"""Several models against one reference on one metric, with Holm's correction and a verdict each."""

import gc
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests

from cdrec.errors import CdrecError
from cdrec.stats.margin import Margin
from cdrec.stats.paired import ALPHA, PairedTest, paired_test

Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
_TELLING_USERS = 10  # two different models can agree by chance where fewer users score at all


@dataclass(frozen=True)
class Comparison:
    model: str
    test: PairedTest
    p_difference_holm: float
    p_equivalence_holm: float

    @property
    def direction(self) -> Literal["better", "worse"] | None:
        """Set when the difference is significant, even inside the margin."""
        return None if self.p_difference_holm >= ALPHA else "better" if self.test.difference > 0 else "worse"

    @property
    def verdict(self) -> Verdict:
        return "equivalent" if self.p_equivalence_holm < ALPHA else self.direction or "inconclusive"

    def as_row(self) -> dict[str, Any]:
        derived = {"smallest_margin": self.test.smallest_margin, "too_little_data": self.test.too_little_data}
        holm = {"p_difference_holm": self.p_difference_holm, "p_equivalence_holm": self.p_equivalence_holm}
        return (
            {"model": self.model}
            | asdict(self.test)
            | derived
            | holm
            | {"direction": self.direction, "verdict": self.verdict}
        )


def compare_family(
    models: Mapping[str, pd.DataFrame], reference: pd.DataFrame, margin: Margin, identical: Collection[str] = ()
) -> list[Comparison]:
    """Each table has a row for each user, indexed by user id, and a column for each seed."""
    is_telling = np.count_nonzero(reference.to_numpy().any(axis=1)) >= _TELLING_USERS
    identical = [name for name in models if name in identical or (is_telling and same_scores(models[name], reference))]
    return compare_pairs({name: (table, reference) for name, table in models.items()}, margin, identical)


def same_scores(table: pd.DataFrame, other: pd.DataFrame) -> bool:
    """For every user, in any order of users and of seeds, to the precision of a float32."""
    if table.shape != other.shape or not table.index.is_unique:
        return False
    ours, theirs = (np.sort(each.to_numpy(float), axis=1) for each in (table.reindex(other.index), other))
    return np.allclose(ours, theirs, rtol=0, atol=1e-7)


def compare_pairs(
    pairs: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]], margin: Margin, identical: Collection[str] = ()
) -> list[Comparison]:
    """As `compare_family`, where each model has a reference of its own."""
    tests = {}
    for name, (table, reference) in pairs.items():
        width = margin.width(float(reference.to_numpy().mean()))
        paired = table.reindex(reference.index) if table.index.is_unique and len(table) == len(reference) else None
        if paired is None or paired.isna().any(axis=None) or reference.isna().any(axis=None):
            odd = table.index.symmetric_difference(reference.index)
            raise CdrecError(
                f"{name} and the reference do not have one score for each of the same users, so they cannot be paired."
                + (f" {len(odd):,} are in one only, such as {odd[0]!r}." if len(odd) else "")
            )
        tests[name] = paired_test(paired.to_numpy(), reference.to_numpy(), width, name in identical)
    if not tests:
        return []
    differences = _holm([test.p_difference for test in tests.values()])
    equivalences = _holm([test.p_equivalence for test in tests.values()])
    return [Comparison(*row) for row in zip(tests, tests.values(), differences, equivalences, strict=True)]


def _holm(p_values: list[float]) -> list[float]:
    """Holm's correction. statsmodels runs a full garbage collection in each call, which costs far more than that."""
    is_ours = not gc.get_freeze_count()  # unfreezing would undo the calling program's freeze too
    if is_ours:
        gc.freeze()
    try:
        return multipletests(p_values, method="holm")[1].tolist()
    finally:
        if is_ours:
            gc.unfreeze()
