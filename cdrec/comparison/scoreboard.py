"""Turn systems' per-user scores into a report's rows of means and of tests."""

import statistics
from collections.abc import Iterator, Sequence

import pandas as pd

from cdrec.comparison.records import ComparisonRow, Score, Slice
from cdrec.comparison.systems import System, TrainedSystem
from cdrec.data.history import Domain
from cdrec.evaluation.results import protocol_key
from cdrec.stats.family import compare_pairs, same_scores
from cdrec.stats.margin import Margin


class Scoreboard:
    """Every system's per-user scores in one domain of one dataset, under one protocol."""

    def __init__(
        self, systems: Sequence[System], dataset: str, domain: Domain, metrics: list[str], negatives: int | None
    ) -> None:
        self.dataset = dataset
        self.domain = domain
        self.protocol = protocol_key(negatives)
        self.metrics = metrics
        self.tables = {each: each.per_user(domain, metrics, negatives) for each in systems if domain in each.domains}
        self.cold = next((cold for each in self.tables if (cold := each.cold_users(domain)) is not None), None)

    def _slices(self) -> Iterator[tuple[Slice, dict[System, pd.DataFrame]]]:
        """Every system's users x seeds table, for each metric and each user group that has users."""
        for group in ("all", "cold", "regular") if self.cold is not None else ("all",):
            for metric in self.metrics:
                tables = {system: self._of_group(each[metric], group) for system, each in self.tables.items()}
                if any(map(len, tables.values())):
                    place = Slice(
                        dataset=self.dataset, domain=self.domain, protocol=self.protocol, group=group, metric=metric
                    )
                    yield place, tables

    def _of_group(self, table: pd.DataFrame, group: str) -> pd.DataFrame:
        return table if group == "all" else table[table.index.isin(self.cold) == (group == "cold")]

    def scores(self) -> list[Score]:
        """Each system's mean, for each user group and metric."""
        rows: list[Score] = []
        for place, tables in self._slices():
            for system, table in tables.items():
                means = table.mean().tolist()
                spread = statistics.stdev(means) if len(means) > 1 and not system.deterministic else None
                mean = statistics.fmean(means)
                rows.append({**place, "model": system.name, "users": len(table), "mean": mean, "seed_sd": spread})
        return rows

    def _are_identical(self, model: System, reference: System) -> bool:
        """Whether two systems gave the same results: by ranks for cdrec's runs, and else by scores."""
        if isinstance(model, TrainedSystem) and isinstance(reference, TrainedSystem):
            return model.ranks_like(reference)
        return all(same_scores(self.tables[model][each], self.tables[reference][each]) for each in self.metrics)

    def test(self, pairs: Sequence[tuple[System, System]], margin: Margin) -> list[ComparisonRow]:
        """Test each model against its reference, as one family for Holm's correction."""
        pairs = [(model, reference) for model, reference in pairs if model in self.tables and reference in self.tables]
        identical = [model.name for model, reference in pairs if self._are_identical(model, reference)]
        rows: list[ComparisonRow] = []
        for place, tables in self._slices() if pairs else ():
            family = compare_pairs(
                {model.name: (tables[model], tables[other]) for model, other in pairs}, margin, identical
            )
            for comparison, (_, other) in zip(family, pairs, strict=True):
                mean = float(tables[other].to_numpy().mean())
                rows.append({**place, **comparison.as_row(), "reference": other.name, "reference_mean": mean})
        return rows
