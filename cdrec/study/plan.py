"""A study file, checked as a whole and turned into what has to be run."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from cdrec.data.manifest import FORMAT_VERSION, MANIFEST
from cdrec.data.pairs import default_raw_folder
from cdrec.errors import CdrecError
from cdrec.evaluation.metrics import parse_metric
from cdrec.evaluation.results import require_stored
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.spelling import plain_key, suggestion
from cdrec.stats.margin import Margin
from cdrec.storage import read_manifest
from cdrec.study.datasets import PlannedDataset, plan_datasets
from cdrec.study.definition import DatasetTable, ModelTable, StudyFile, StudyFileError, read_study
from cdrec.study.part import WHOLE, Part
from cdrec.training.settings import Role
from cdrec.tuning.spaces import search_space, typed_settings
from cdrec.tuning.trials import Search

MOST_RUNS = 100_000


@dataclass(frozen=True, eq=False)
class PlannedModel:
    """A model of a study: its search, its sweep and the models that it is compared with."""

    name: str
    search: Search
    variant_of: str | None
    target_only: str | None
    sweep: list[dict[str, Any]]  # changes to its tuned settings, each run with every seed

    def name_at(self, point: dict[str, Any]) -> str:
        """The model's name at a point of its sweep."""
        changes = ", ".join(f"{name}={value}" for name, value in point.items())
        return f"{self.name} ({changes})" if point else self.name


@dataclass(frozen=True)
class Plan:
    """A validated study: its datasets, models, budget and tests."""

    file: Path
    out: Path
    title: str
    datasets: list[PlannedDataset]
    models: list[PlannedModel]
    reference: str
    rival: str | None
    seeds: list[int]
    trials: int
    refit: bool
    metrics: list[str]
    margins: dict[int | None, Margin]  # by the number of negatives; None is full ranking
    part: Part

    def trials_of(self, model: PlannedModel) -> int:
        """The number of tuning trials that a model gets.

        The budget is the same for all. A model uses less if it has fewer settings to try, or is not tuned.
        """
        choices = [len(values) if isinstance(values, list) else math.inf for values in model.search.space.values()]
        return int(min(self.trials, math.prod(choices))) if choices else 0


class _Problems(list[str]):
    """The errors found in a study file, collected so that all are reported at once."""

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        try:
            yield
        except (CdrecError, OSError) as error:
            self.append(f"{place}: {error}")


def load_plan(
    file: Path, out: Path, data: Sequence[Path] = (), raw: Path | None = None, part: Part = WHOLE, **overrides: Any
) -> Plan:
    """Read a study file, check it as a whole, and plan its work.

    `data` replaces the file's datasets, and `overrides` its top-level keys.
    """
    study = part.of(read_study(file, overrides))
    problems = _Problems()
    home = file.resolve().parent
    out = out.resolve()
    models = []
    for name in study.models:
        with problems.at(f"models.{name}"):
            models.append(_plan_model(name, study, home))
    _check_references(study, models, problems)
    margins: dict[int | None, Margin] = {}
    with problems.at("margin"):
        margins[None] = Margin.parse(study.margin)
    with problems.at("negatives"):
        for count in study.negatives:
            require_stored(count)
    with problems.at("sampled_margin"):
        sampled = Margin.parse(study.sampled_margin) if study.sampled_margin else margins.get(None, Margin())
        margins |= dict.fromkeys(study.negatives, sampled)
    metrics = list(dict.fromkeys(metric.strip().lower() for metric in study.metrics))
    for metric in metrics:
        with problems.at("metrics"):
            parse_metric(metric)
    tables = _given_datasets(data) or study.datasets
    datasets = []
    seeds = list(dict.fromkeys(study.seeds))
    if not tables:
        problems.append("datasets: add a [datasets.NAME] table, or give --data.")
    splits = sum(len(table.split_seeds or [0]) for table in tables.values())
    if splits * sum((1 + len(model.sweep)) * len(seeds) + study.trials for model in models) > MOST_RUNS:
        raise StudyFileError(file, [*problems, f"it asks for more than {MOST_RUNS:,} runs and trials."])
    for name, table in tables.items():
        with problems.at(f"datasets.{name}"):
            datasets += plan_datasets(name, table, home, raw or default_raw_folder(), out)
    if len({dataset.name for dataset in datasets}) < len(datasets):
        problems.append("datasets: two have the same name.")
    if problems:
        raise StudyFileError(file, problems)
    title = study.title or file.stem
    return Plan(
        file,
        out,
        title,
        datasets,
        models,
        study.reference_model,
        study.rival,
        seeds,
        study.trials,
        study.refit,
        metrics,
        margins,
        part,
    )


def _given_datasets(folders: Sequence[Path]) -> dict[str, DatasetTable]:
    names = [read_manifest(folder / MANIFEST, "dataset", FORMAT_VERSION).get("name", "") for folder in folders]
    return {
        name if names.count(name) == 1 else str(folder): DatasetTable(path=str(folder.resolve()))
        for name, folder in zip(names, folders, strict=True)
    }


def _plan_model(name: str, study: StudyFile, home: Path) -> PlannedModel:
    table = study.models[name]
    parent = ModelTable()
    if table.variant_of:
        _require_model(table.variant_of, study)
        parent = study.models[table.variant_of]
        if parent.variant_of or table.recipe:
            raise CdrecError("a variant takes its recipe from a model that is no variant itself.")
    recipe = _load_recipe(table.recipe or parent.recipe or table.variant_of or name, home)
    known = {each.name for each in recipe.settings.describe()}
    own = table.model_extra or {}
    searched = set(map(plain_key, table.search))
    common = {plain_key(key): value for key, value in study.settings.items() if plain_key(key) in known}
    common = {key: value for key, value in common.items() if key not in map(plain_key, parent.search)}
    inherited = {key: value for key, value in (common | (parent.model_extra or {})).items() if key not in searched}
    fixed = typed_settings(recipe, inherited | own)
    stored_runs = recipe.settings.names_of(Role.STORED_RUN)
    fixed |= {name: str(home / Path(fixed[name]).expanduser()) for name in stored_runs if fixed.get(name)}
    recipe.identity(fixed)
    changes = {key: values for key, values in parent.search.items() if plain_key(key) not in own} | table.search
    if sum(math.prod(map(len, grid.values())) for grid in table.sweep) > MOST_RUNS:
        raise CdrecError(f"its sweep has more than {MOST_RUNS:,} points.")
    points = [dict(zip(grid, values, strict=True)) for grid in table.sweep for values in product(*grid.values())]
    sweep = [typed_settings(recipe, point) for point in points if point]
    for point in sweep:
        recipe.settings(**fixed | point)
    distinct = list({tuple(sorted(point.items())): point for point in sweep}.values())
    if table.search and not table.tuned:
        raise CdrecError("it has a search, but tuned = false.")
    search = Search(recipe, fixed, search_space(recipe, fixed, changes) if table.tuned else {})
    for varied in {key for keys in (search.space, *sweep) for key in keys}.intersection(stored_runs):
        raise CdrecError(f"{varied} cannot be searched or swept. Give each encoder a variant.")
    return PlannedModel(name, search, table.variant_of, table.target_only, distinct)


def _load_recipe(name: str, home: Path) -> Recipe:
    file = home / Path(name).expanduser()
    return Recipe.load(str(file) if name.lower() not in shipped_recipes() and file.exists() else name)


def _require_model(name: str, study: StudyFile) -> None:
    if name not in study.models:
        raise CdrecError(f"there is no model {name!r}. {suggestion(name, study.models)}")


def _check_references(study: StudyFile, models: list[PlannedModel], problems: _Problems) -> None:
    by_name = {model.name: model for model in models}
    for key, name in (("reference", study.reference), ("rival", study.rival)):
        with problems.at(key):
            if name:
                _require_model(name, study)
                if study.models[name].variant_of:
                    raise CdrecError(f"{name} is a variant. Name a model of the main table.")
    for model in models:
        with problems.at(f"models.{model.name}.target_only"):
            if model.target_only:
                _require_model(model.target_only, study)
            if (other := by_name.get(model.target_only or "")) and not _uses_source(model.search):
                raise CdrecError(f"{model.name} does not learn from the source domain itself.")
            if other and (_uses_source(other.search) or _searches_source(other.search)):
                raise CdrecError(
                    f"{other.name} learns from the source domain. If a recipe of yours never does, "
                    "put `uses_source = False` in its Settings."
                )
    known = [setting.name for model in models for setting in model.search.recipe.settings.describe()]
    for key in study.settings if len(models) == len(study.models) else ():
        if plain_key(key) not in known:
            problems.append(f"settings: no model has a setting {key!r}. {suggestion(key, dict.fromkeys(known))}")


def _uses_source(search: Search) -> bool:
    return search.recipe.settings(**search.fixed).uses_source


def _searches_source(search: Search) -> bool:
    return not search.space.keys().isdisjoint(search.recipe.settings.names_of(Role.SOURCE_SWITCH))
