"""The outcome of an evaluation: a rank for every case. Reading it needs neither the model nor torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from cdrec.data.history import COLD_BELOW, DOMAINS, Domain
from cdrec.errors import CdrecError
from cdrec.evaluation.metrics import CUTOFFS, metric_names, per_user

STORED_NEGATIVES = (99, 999)
STORED_DEPTH = 100
GROUPS = ("all", "cold", "regular")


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
    ranks: pd.DataFrame  # user, item, domain, training_interactions, rank, and rank_N among N negatives
    exposure: pd.DataFrame  # domain, k, coverage, popularity

    @property
    def domains(self) -> list[Domain]:
        return [domain for domain in reversed(DOMAINS) if (self.ranks["domain"] == domain).any()]

    def cases(self, domain: Domain, group: str = "all") -> pd.DataFrame:
        cases = self.ranks[self.ranks["domain"] == domain]
        return cases if group == "all" else cases[(cases["training_interactions"] < COLD_BELOW) == (group == "cold")]

    def groups(self, domain: Domain) -> list[str]:
        return [group for group in GROUPS if len(self.cases(domain, group))]

    def per_user(self, domain: Domain, group: str, metrics: Iterable[str], negatives: int | None) -> pd.DataFrame:
        cases = self.cases(domain, group)
        if cases.empty:
            raise CdrecError(f"The run has no {domain} test cases" + ("." if group == "all" else f" of {group} users."))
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
    tables = [
        results.per_user(domain, group, metric_names(cutoffs), negatives).assign(domain=domain, group=group)
        for domain in results.domains
        for group in results.groups(domain)
        if group != "all"
    ]
    return pd.concat(tables).assign(protocol=protocol_name(negatives)).reset_index()
