"""Turn systems' per-user scores into a report's rows of means and of tests."""

import statistics
from collections.abc import Iterator, Sequence

import pandas as pd

from cdrec.comparison.records import ComparisonRow, Score, Slice
from cdrec.comparison.systems import System, TrainedSystem
from cdrec.data.history import Domain
from cdrec.evaluation.results import CASE_GROUPS, Segments, protocol_key
from cdrec.stats.family import corrected, paired_by_user, same_scores
from cdrec.stats.margin import Margin


class Scoreboard:
    """Every system's per-user scores in one domain of one dataset, under one protocol."""

    def __init__(
        self,
        systems: Sequence[System],
        dataset: str,
        domain: Domain,
        metrics: list[str],
        negatives: int | None,
        segments: Segments | None = None,
    ) -> None:
        """Given `segments`, even none, it has their groups too, and those of `CASE_GROUPS`."""
        self.dataset = dataset
        self.domain = domain
        self.protocol = protocol_key(negatives)
        self.metrics = metrics
        self.segments = segments or {}
        self.tables = {each: each.per_user(domain, metrics, negatives) for each in systems if domain in each.domains}
        self.groups = {"all": self.tables}
        if (
            cold := next((each for system in self.tables if (each := system.cold_users(domain)) is not None), None)
        ) is not None:
            self.groups |= {"cold": self._of_users(cold), "regular": self._of_users(cold, inverted=True)}
        trained = [each for each in self.tables if isinstance(each, TrainedSystem)]
        if segments is not None and trained and len(trained) == len(self.tables):
            of_runs = [run.test.groups(domain) for each in trained for run in each.runs]
            for group in (group for group in CASE_GROUPS if all(group in own for own in of_runs)):
                self.groups[group] = {each: each.per_user(domain, metrics, negatives, group) for each in trained}
        self.groups |= {name: self._of_users(users) for name, users in self.segments.items()}

    def _of_users(self, users: pd.Index | pd.Series, inverted: bool = False) -> dict[System, dict[str, pd.DataFrame]]:
        return {
            system: {metric: table[table.index.isin(users) != inverted] for metric, table in tables.items()}
            for system, tables in self.tables.items()
        }

    def _slices(self) -> Iterator[tuple[Slice, dict[System, pd.DataFrame]]]:
        """Every system's users x seeds table, for each metric and each group that has users."""
        for group, of_systems in self.groups.items():
            for metric in self.metrics:
                tables = {system: each[metric] for system, each in of_systems.items()}
                if any(map(len, tables.values())):
                    place = Slice(
                        dataset=self.dataset, domain=self.domain, protocol=self.protocol, group=group, metric=metric
                    )
                    yield place, tables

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
        """Test each model against its reference.

        The pairs are one family for Holm's correction, in each group and metric. All segments share one family.
        """
        pairs = [(model, reference) for model, reference in pairs if model in self.tables and reference in self.tables]
        identical = [pair for pair in pairs if self._are_identical(*pair)]
        families: dict[tuple[str | None, str], list[tuple[Slice, System, System, dict[System, pd.DataFrame]]]] = {}
        for place, tables in self._slices():
            key = None if place["group"] in self.segments else place["group"], place["metric"]
            families.setdefault(key, []).extend((place, *pair, tables) for pair in pairs)
        rows: list[ComparisonRow] = []
        for family in families.values():
            tests = [
                paired_by_user(model.name, tables[model], tables[other], margin, (model, other) in identical)
                for _, model, other, tables in family
            ]
            names = [model.name for _, model, _, _ in family]
            for comparison, (place, _, other, tables) in zip(corrected(names, tests), family, strict=True):
                mean = float(tables[other].to_numpy().mean())
                rows.append({**place, **comparison.as_row(), "reference": other.name, "reference_mean": mean})
        return rows
