"""The outcome of an evaluation: a rank for every case. Reading it needs neither the model nor torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from cdrec.data.history import COLD_BELOW, DOMAINS, Domain
from cdrec.errors import CdrecError
from cdrec.evaluation.metrics import CUTOFFS, metric_names, per_user
from cdrec.spelling import suggestion

STORED_NEGATIVES = (99, 999)
STORED_DEPTH = 100
USER_GROUPS = ("all", "cold", "regular")
_CASES = {"repeats": ("is_repeat", True), "first_time": ("is_repeat", False), "new_items": ("is_new_item", True)}
CASE_GROUPS = tuple(_CASES)  # each where a run's ranks have its column
type Segments = dict[str, pd.Series]  # each segment's user ids, by the name of its group


def segment_groups(table: pd.DataFrame | None) -> Segments:
    """A table of users and segments as groups. A segment with the name of one of our groups is marked as such."""
    return {
        f"{name} (segment)" if str(name).lower() in USER_GROUPS + CASE_GROUPS else str(name): users
        for name, users in (() if table is None else table.groupby("segment")["user"])
    }


def rank_column(negatives: int | None) -> str:
    return "rank" if negatives is None else f"rank_{negatives}"


def require_stored(negatives: int | None) -> None:
    if negatives not in (None, *STORED_NEGATIVES):
        stored = " and ".join(map(str, STORED_NEGATIVES))
        raise CdrecError(f"Runs store their ranks among {stored} negatives, not {negatives}.")


def protocol_key(negatives: int | None) -> str:
    return "full" if negatives is None else f"{negatives} negatives"


def protocol_name(negatives: int | None) -> str:
    return "full ranking" if negatives is None else f"{negatives} sampled negatives"


@dataclass(frozen=True, eq=False)
class Results:
    # user, item, domain, training_interactions, rank, rank_N among N negatives, is_new_item, is_repeat
    ranks: pd.DataFrame
    exposure: pd.DataFrame  # domain, k, coverage, popularity
    segments: Segments = field(default_factory=dict)

    @property
    def domains(self) -> list[Domain]:
        return [domain for domain in reversed(DOMAINS) if (self.ranks["domain"] == domain).any()]

    @property
    def _case_groups(self) -> list[str]:
        return [group for group, (column, _) in _CASES.items() if column in self.ranks]

    def cases(self, domain: Domain, group: str = "all") -> pd.DataFrame:
        """The cases of a group: one of `USER_GROUPS` or `CASE_GROUPS`, or a segment."""
        cases = self.ranks[self.ranks["domain"] == domain]
        if group == "all":
            return cases
        if group in USER_GROUPS:
            return cases[(cases["training_interactions"] < COLD_BELOW) == (group == "cold")]
        if group in self._case_groups:
            column, value = _CASES[group]
            return cases[cases[column] == value]
        if group not in self.segments:
            raise CdrecError(f"The run has no group {group!r}. {suggestion(group, self.groups(domain))}")
        return cases[cases["user"].isin(self.segments[group])]

    def groups(self, domain: Domain) -> list[str]:
        groups = [*USER_GROUPS, *self._case_groups, *self.segments]
        return [group for group in groups if len(self.cases(domain, group))]

    def per_user(self, domain: Domain, group: str, metrics: Iterable[str], negatives: int | None) -> pd.DataFrame:
        cases = self.cases(domain, group)
        if cases.empty:
            raise CdrecError(
                f"The run has no {domain} test cases" + ("." if group == "all" else f" in the group {group}.")
            )
        return per_user(
            cases["user"].to_numpy(), cases[rank_column(negatives)].to_numpy(), metrics, negatives is not None
        )

    def exposure_at(self, domain: Domain, k: int) -> dict[str, float]:
        """Coverage and popularity at k, always of the full ranking. A smaller catalogue ends them early."""
        curve = self.exposure[(self.exposure["domain"] == domain) & (self.exposure["k"] <= k)]
        return {f"{name}@{k}": float(curve[name].iloc[-1]) for name in ("coverage", "popularity")}

    def summary(
        self, domain: Domain, group: str = "all", negatives: int | None = None, cutoffs: Sequence[int] = CUTOFFS
    ) -> dict[str, float]:
        means = self.per_user(domain, group, metric_names(cutoffs), negatives).mean().to_dict()
        for k in cutoffs if group == "all" else ():
            means |= self.exposure_at(domain, k)
        return means


def per_user_table(results: Results, negatives: int | None, cutoffs: Sequence[int]) -> pd.DataFrame:
    """Each user's metrics. Unless there are repeats or segments, a user has one row, as cold or as regular."""
    tables = [
        results.per_user(domain, group, metric_names(cutoffs), negatives).assign(domain=domain, group=group)
        for domain in results.domains
        for group in results.groups(domain)
        if group not in ("all", "new_items")
    ]
    return pd.concat(tables).assign(protocol=protocol_name(negatives)).reset_index()
