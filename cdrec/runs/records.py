"""A run's config.json, metrics.json and history.json."""

from typing import Any, NotRequired, TypedDict

from cdrec.data.audit import DatasetFacts
from cdrec.data.manifest import AddedCounts
from cdrec.training.stage import EncoderOrigin

FORMAT_VERSION = 2
DATA = "data"  # the run's own copy of its dataset
FIRST_DATA = "trained-on"  # in an updated run, the dataset that its weights were trained on
type Scores = dict[str, float]  # by metric, such as "ndcg@10"


class RecipeCode(TypedDict):
    shipped: bool
    sha256: str


class TrainingData(DatasetFacts):
    """The dataset, and where it lay when the run was trained."""

    path: str
    relative_path: NotRequired[str]  # in format 1


class SourceUse(TypedDict):
    """What tells a run with a source from the same run without."""

    read: list[str]  # the sources that its model read
    settings: list[str]  # the names of those that switch the source, or that matter only with it


class TrainedOn(TypedDict):
    """The rows that an updated run's weights were trained on."""

    fingerprint: str
    refit: bool
    final: bool


class Update(TypedDict):
    """What the latest update of a run did."""

    trained_on: TrainedOn | None  # None if the model is built from the run's own dataset
    given: AddedCounts
    taken_in: list[str]  # in words
    not_taken_in: list[str]


class Environment(TypedDict):
    device: str
    kernel: str
    threads: int
    versions: dict[str, str]


class RunConfig(Environment):
    format_version: int
    model: str
    seed: int
    refit: bool
    final: bool
    recipe: RecipeCode
    settings: dict[str, Any]
    job: str  # a digest of all that decides the run
    deterministic: bool
    labels: list[str]
    encoder: EncoderOrigin | None
    dataset: TrainingData
    sources: list[str] | None  # the dataset's sources that it was limited to
    source_use: SourceUse
    weights: str  # the SHA-256 of the weights' file
    update: NotRequired[Update]


class Parameters(TypedDict):
    tuned: int
    total: int


class StageCost(TypedDict):
    epochs: int
    best_epoch: int
    steps_per_epoch: int
    seconds_per_epoch: float
    seconds: float
    seconds_to_best: float


class RunMetrics(TypedDict):
    """Accuracy by split, domain and user group, and the cost of the last stage."""

    valid: Scores
    source_valid: NotRequired[Scores]
    test: NotRequired[Scores]
    test_cold: NotRequired[Scores]
    test_regular: NotRequired[Scores]
    test_repeats: NotRequired[Scores]
    test_first_time: NotRequired[Scores]
    test_new_items: NotRequired[Scores]
    source_test: NotRequired[Scores]
    source_test_cold: NotRequired[Scores]
    source_test_regular: NotRequired[Scores]
    source_test_repeats: NotRequired[Scores]
    source_test_first_time: NotRequired[Scores]
    source_test_new_items: NotRequired[Scores]
    epochs: int
    best_epoch: int
    steps_per_epoch: NotRequired[int]
    seconds_per_epoch: float
    seconds_to_best: NotRequired[float]
    seconds: float  # of the whole run
    test_seconds: NotRequired[float]
    parameters: Parameters
    stages: dict[str, StageCost]
    diagnostics: NotRequired[dict[str, float]]


class EpochRecord(TypedDict):
    stage: str
    epoch: int
    loss: float
    valid: float | None
    steps: int
    seconds: float
