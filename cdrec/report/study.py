"""Everything a study found. Its report.json is this object."""

from dataclasses import dataclass

from cdrec.comparison.records import Labelled, Report, Row, distinct, where
from cdrec.evaluation.results import protocol_key, protocol_name


@dataclass(frozen=True)
class StudyReport(Labelled):
    title: str
    reference: str
    rival: str | None
    metrics: list[str]
    seeds: list[int]
    trials: int
    protocols: list[Row]  # negatives and margin
    datasets: list[Row]
    lineup: list[Row]  # model; its role: main, variant or sweep; parent; point
    models: list[Row]  # one for each dataset and model that has a finished run
    scores: list[Row]
    over_splits: list[Row]  # for datasets with several split seeds
    comparisons: list[Row]  # each in a family: main, ablation, rival, sweep or transfer
    failures: list[Row]

    @property
    def dataset_names(self) -> list[str]:
        return distinct(self.datasets, "name")

    def names(self, role: str, **values: object) -> list[str]:
        return distinct(where(self.lineup, role=role, **values), "model")

    def view(self, dataset: str, negatives: int | None, family: str = "main", names: list[str] | None = None) -> Report:
        """One family on one dataset, as `compare` would report it."""
        place = {"dataset": dataset, "protocol": protocol_key(negatives)}
        names = names or self.names("main")
        comparisons = [row for row in where(self.comparisons, family=family, **place) if row["model"] in names]
        return Report(
            where(self.datasets, name=dataset)[0],
            protocol_name(negatives),
            negatives,
            comparisons[0]["reference"] if comparisons else self.reference,
            where(self.protocols, negatives=negatives)[0]["margin"],
            [row for row in where(self.models, dataset=dataset) if row["model"] in names],
            [row for row in where(self.scores, **place) if row["model"] in names],
            comparisons,
        )
