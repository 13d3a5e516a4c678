"""The records of a comparison. report.json is a `Report`; the other renderings are views of it."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict, TypeIs, Unpack

from cdrec.data.audit import DatasetFacts
from cdrec.data.history import Domain
from cdrec.stats.family import Outcome, Verdict


class Slice(TypedDict):
    """What a score or a test is about: one metric for one group of users, under one protocol."""

    dataset: str
    domain: Domain
    protocol: str
    group: str  # all, cold, regular, repeats, first_time, new_items or a segment
    metric: str


class Score(Slice):
    """A model's mean over users and seeds."""

    model: str
    users: int
    mean: float
    seed_sd: float | None  # None for one seed, or a deterministic model


class ComparisonRow(Slice, Outcome):
    """A model's paired test against a reference."""

    reference: str
    reference_mean: float


type Effect = Literal["helps", "hurts", "no effect", "inconclusive"]
EFFECTS: dict[Verdict, Effect] = {
    "better": "helps",
    "worse": "hurts",
    "equivalent": "no effect",
    "inconclusive": "inconclusive",
}


class SourceEffect(ComparisonRow):
    """A model's test against itself without some sources."""

    source: str
    effect: Effect


class ModelSummary(TypedDict):
    """What a report knows of any model, whichever toolkit trained it."""

    model: str
    labels: list[str]
    deterministic: bool
    seeds: list[int]
    encoder_seeds: list[int]
    runs: list[str]
    caveats: NotRequired[list[str]]  # of another toolkit's results


class MeanParameters(TypedDict):
    tuned: float
    total: float


class TrainedSummary(ModelSummary):
    """The summary of a model that cdrec trained, with its settings and its mean cost over seeds."""

    recipe: str
    settings: dict[str, Any]
    versions: list[str]
    exposure: dict[str, float]
    parameters: MeanParameters
    last_stage_seconds: float
    seconds_per_epoch: float
    epochs: float
    best_epoch: float
    seconds: float


class DatasetName(TypedDict):
    """All that is known of the dataset when neither a cdrec run nor a prepared dataset was given."""

    name: str


def is_trained(model: ModelSummary) -> TypeIs[TrainedSummary]:
    return "parameters" in model


def has_facts(dataset: DatasetFacts | DatasetName) -> TypeIs[DatasetFacts]:
    return "fingerprint" in dataset


class Labelled:
    """A report that marks its models with what readers must know about them, such as their use of item links."""

    models: Sequence[ModelSummary]

    def _labels(self, names: Collection[str]) -> list[str]:
        return sorted({label for model in self.models if model["model"] in names for label in model["labels"]})

    def label(self, name: str) -> str:
        """A model's name with the initials of its labels, such as `pgprec [IL,PT]`."""
        labels = self._labels([name])
        return f"{name} [{','.join(map(_initials, labels))}]" if labels else name

    def label_key(self, names: Collection[str]) -> str:
        """The legend that spells out these models' labels."""
        return "".join(f" [{_initials(label)}] {label}." for label in self._labels(names))


@dataclass(frozen=True)
class Report(Labelled):
    """The scores of models on one dataset, and their tests against a reference."""

    dataset: DatasetFacts | DatasetName
    protocol: str
    negatives: int | None
    reference: str
    margin: str
    models: Sequence[ModelSummary]
    scores: Sequence[Score]
    comparisons: Sequence[ComparisonRow]
    source_effects: Sequence[SourceEffect] = ()

    @property
    def title(self) -> str:
        return f"{self.dataset['name']}: models against {self.reference}"


def _initials(label: str) -> str:
    return "".join(re.findall(r"(?<![\w'])\w", label)).upper()


class Filter(TypedDict, total=False):
    """The keys by which `where` selects the records of a comparison or a study."""

    name: str
    dataset: str
    domain: Domain
    protocol: str
    negatives: int | None
    group: str
    metric: str
    model: str | None
    recipe: str
    reference: str
    role: str
    parent: str
    family: str
    verdict: Verdict
    too_little_data: bool
    controlled: bool


def where[Record: Mapping[str, object]](rows: Iterable[Record], **values: Unpack[Filter]) -> list[Record]:
    """The rows that have all of these values."""
    return [row for row in rows if values.items() <= row.items()]


def distinct[Value: Hashable](values: Iterable[Value]) -> list[Value]:
    """Each value once, in the order of first appearance."""
    return list(dict.fromkeys(values))
