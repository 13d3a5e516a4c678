"""The records of a study. Its report.json is a `StudyReport`."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from cdrec.comparison.records import ComparisonRow, Labelled, Report, Score, TrainedSummary, distinct, where
from cdrec.data.audit import Audit
from cdrec.evaluation.results import protocol_key, protocol_name

type Family = Literal["main", "ablation", "rival", "sweep", "transfer"]
type ModelRole = Literal["main", "variant", "sweep"]


class ProtocolMargin(TypedDict):
    """An evaluation protocol and the equivalence margin that applies under it."""

    negatives: int | None  # None is full ranking
    margin: str


class StudyDataset(Audit):
    """The audit of one split of a study's dataset."""

    group: str  # the name without the split seed


class LineupEntry(TypedDict):
    """A model that the study planned, whether or not its runs finished."""

    model: str
    role: ModelRole
    parent: str | None  # of a variant, or of a sweep's point
    point: dict[str, Any]  # the swept settings


class TuningSummary(TypedDict):
    """The best trial's settings and validation score, and the states and total time of all trials."""

    settings: dict[str, Any]
    score: float | None
    states: list[str]
    seconds: float


class StudyModel(TrainedSummary):
    """A model's finished runs on one dataset of a study."""

    dataset: str
    folder: str  # of its runs, relative to the study's
    tuning: TuningSummary | None
    curves: list[list[float]]  # validation scores of the last stage, for each seed
    hardware: list[str]


class SplitSpread(TypedDict):
    """A model's mean and standard deviation over the splits of one dataset."""

    dataset: str
    protocol: str
    model: str
    metric: str
    mean: float
    split_sd: float


class StudyComparison(ComparisonRow):
    """A paired test, with the family within which it was corrected."""

    family: Family
    controlled: NotRequired[bool]  # in the transfer family: whether the source is all that differs


class Failure(TypedDict):
    """A tuning or a run that left no result."""

    dataset: str
    model: str
    task: str
    error: str
    log: str  # relative to the study's folder


@dataclass(frozen=True)
class StudyReport(Labelled):
    """The scores, tests, costs and failures of a study, over all of its datasets and protocols."""

    title: str
    reference: str
    rival: str | None
    metrics: list[str]
    seeds: list[int]
    trials: int
    protocols: list[ProtocolMargin]
    datasets: list[StudyDataset]
    lineup: list[LineupEntry]
    models: list[StudyModel]
    scores: list[Score]
    over_splits: list[SplitSpread]  # for datasets with several split seeds
    comparisons: list[StudyComparison]
    failures: list[Failure]

    @property
    def dataset_names(self) -> list[str]:
        return distinct(row["name"] for row in self.datasets)

    def names(self, role: ModelRole) -> list[str]:
        """The names of the planned models that have this role."""
        return distinct(row["model"] for row in where(self.lineup, role=role))

    def view(
        self, dataset: str, negatives: int | None, family: Family = "main", names: list[str] | None = None
    ) -> Report:
        """One family of tests on one dataset, as `compare` would report it."""
        protocol = protocol_key(negatives)
        names = names or self.names("main")
        tests = where(self.comparisons, family=family, dataset=dataset, protocol=protocol)
        comparisons = [row for row in tests if row["model"] in names]
        return Report(
            where(self.datasets, name=dataset)[0],
            protocol_name(negatives),
            negatives,
            comparisons[0]["reference"] if comparisons else self.reference,
            where(self.protocols, negatives=negatives)[0]["margin"],
            [row for row in where(self.models, dataset=dataset) if row["model"] in names],
            [row for row in where(self.scores, dataset=dataset, protocol=protocol) if row["model"] in names],
            comparisons,
        )
