"""The schema of a study file. docs/studies.md describes every key."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from cdrec.errors import CdrecError
from cdrec.evaluation.metrics import DEFAULT_METRICS
from cdrec.spelling import plain_key, suggestion

MOST_BYTES = 1 << 20
MOST_SEEDS = 1000


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _seeds(value: object) -> object:
    """Expand a number of seeds to the list 0, 1, 2, ..."""
    return list(range(min(value, MOST_SEEDS + 1))) if type(value) is int else value


Seeds = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**63)]], BeforeValidator(_seeds), Field(min_length=1, max_length=MOST_SEEDS)
]
Texts = Annotated[list[str], BeforeValidator(_listed)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _with_plain_keys(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        plain = {plain_key(key): value for key, value in table.items()}
        if len(plain) < len(table):
            raise ValueError("a key is given twice, in two spellings")
        return plain


class DatasetTable(_Table):
    """A `[datasets.NAME]` table of a study file.

    Keys that are not named here are settings of `prepare`.
    """

    model_config = ConfigDict(extra="allow")

    path: str | None = None
    pair: str | None = None
    source: str | list[str] | None = None
    target: str | None = None
    source_test: str | None = None
    target_test: str | None = None
    target_valid: str | None = None
    source_domain: str | list[str] | None = None
    target_domain: str | None = None
    meta: Texts = []
    vectors: Texts = []
    encoder: str | None = None
    links: Texts = []
    titles: Texts = []
    segments: str | None = None
    columns: dict[str, str] = {}
    date_format: str | None = None
    skip_broken: bool = False
    encoding: str | None = None
    goal: Texts = []
    split_seeds: Seeds | None = None


class ModelTable(_Table):
    """A `[models.NAME]` table of a study file.

    Keys that are not named here are settings of the recipe.
    """

    model_config = ConfigDict(extra="allow")

    recipe: str | None = None
    variant_of: str | None = None
    target_only: str | None = None
    tuned: bool = True
    search: dict[str, Any] = {}
    sweep: Annotated[list[dict[str, Annotated[list[Any], Field(min_length=1)]]], BeforeValidator(_listed)] = []


class StudyFile(_Table):
    """The top level of a study file."""

    title: str | None = None
    reference: str | None = None
    rival: str | None = None
    seeds: Seeds = [0, 1, 2]
    trials: Annotated[int, Field(ge=0, le=10_000)] = 10
    refit: bool = False
    metrics: Annotated[Texts, Field(min_length=1)] = list(DEFAULT_METRICS)
    negatives: Annotated[list[int], BeforeValidator(_listed)] = [99]
    margin: str = "5%"
    sampled_margin: str | None = None
    settings: dict[str, Any] = {}
    datasets: dict[str, DatasetTable] = {}
    models: Annotated[dict[str, ModelTable], Field(min_length=1)]

    @property
    def reference_model(self) -> str:
        """The named reference, or else the first model that is no variant."""
        return self.reference or next((name for name, table in self.models.items() if not table.variant_of), "")


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.toml"))}


def find_study(name_or_path: str) -> Path:
    path = Path(name_or_path)
    shipped = shipped_studies()
    if not path.is_file() and name_or_path.lower() not in shipped:
        raise CdrecError(
            f"There is no study file {name_or_path!r}. Give a .toml file, or one of: {', '.join(shipped)}."
        )
    return path if path.is_file() else shipped[name_or_path.lower()]


def read_study(path: Path, overrides: dict[str, Any]) -> StudyFile:
    """Parse and validate a study file, with `overrides` in place of its top-level keys."""
    if path.stat().st_size > MOST_BYTES:
        raise CdrecError(f"{path} is larger than {MOST_BYTES >> 20} MiB, which no study file needs.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise CdrecError(f"{path} is not a TOML file in UTF-8: {error}") from error
    try:
        kept = {key: value for key, value in table.items() if plain_key(key) not in overrides}
        return StudyFile.model_validate(kept | overrides)
    except ValidationError as error:
        raise StudyFileError(path, [_problem(each) for each in error.errors()]) from error


def _problem(error: Any) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"{place}: unknown key. {suggestion(place, StudyFile.model_fields)}"
    if place in ("datasets", "models"):
        return f"{place}: give each a table of its own, such as [{place}.NAME]."
    return f"{place or 'top'}: {error['msg'].removeprefix('Value error, ')}."


class StudyFileError(CdrecError):
    """All the problems of a study file, one note each."""

    def __init__(self, path: Path, problems: list[str]) -> None:
        super().__init__(f"{path} cannot be run, and nothing was trained.")
        for problem in dict.fromkeys(problems):
            self.add_note(problem)
