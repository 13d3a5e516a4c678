"""A run's config.json, metrics.json and history.json."""

from typing import Any, NotRequired, TypedDict

from cdrec.data.audit import DatasetFacts
from cdrec.training.stage import EncoderOrigin

FORMAT_VERSION = 2
DATA = "data"  # the run's own copy of its dataset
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


class RunConfig(TypedDict):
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
    device: str
    kernel: str
    threads: int
    versions: dict[str, str]
    weights: str  # the SHA-256 of the weights' file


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
