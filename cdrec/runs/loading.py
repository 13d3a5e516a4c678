"""Load a run's model from its folder. Nothing is trained or fitted, and its scores are checked."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from cdrec.data.dataset import Dataset
from cdrec.data.split import Splits
from cdrec.errors import CdrecError
from cdrec.evaluation.ranking import Scorers
from cdrec.graph.backend import use_one_thread_after_fork
from cdrec.models.base import Model
from cdrec.runs.environment import versions
from cdrec.runs.execute import learnt_splits, new_trainer
from cdrec.runs.migrations import has_probe, settings_of, splits_read, stages_of
from cdrec.runs.probe import PROBE, probes_agree, take_probe
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.runs.records import FIRST_DATA, RunConfig, TrainedOn
from cdrec.runs.stored import Run
from cdrec.runs.updated_model import Trained, stages_of_update, updated_model
from cdrec.storage import WEIGHTS, file_digest, read_table, reading
from cdrec.training.device import choose_device, torch_for
from cdrec.training.memory import memory_advice
from cdrec.training.settings import TrainingSettings
from cdrec.training.weights import Weights, load_weights

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LoadedRun:
    run: Run
    recipe: Recipe
    whole: Dataset
    dataset: Dataset  # with only the sources that the run reads
    settings: TrainingSettings
    device: torch.device
    learnt: Splits
    scorers: Scorers  # on what the model reads for a test case, or for a list
    trained: Trained  # the model before any update
    weights: dict[str, Weights]

    @property
    def model(self) -> Model:
        return self.scorers.model


def load_model(run: Run, data: Path | None = None, recipe_file: Path | None = None, device: str = "auto") -> LoadedRun:
    """Load a run's model: the recipe builds it, and each of its stages comes from the stored weights."""
    config = run.config
    recipe = _recipe_of(run, recipe_file)
    settings = _settings_of(run, recipe)
    whole = run.dataset(data)
    dataset = with_sources_of(config, whole)
    where = choose_device(device)
    with reading(run.path / WEIGHTS) as file:
        if file_digest(file) != config["weights"]:
            raise ValueError("it is not the file that this run wrote")
    learnt = learnt_splits(config["refit"], config["final"])
    origin = config["update"]["trained_on"] if "update" in config else None
    use_one_thread_after_fork()
    with torch_for(dataset), memory_advice():
        first = _dataset_of(run, origin, whole) if origin else whole
        first_learnt = learnt_splits(origin["refit"], origin["final"]) if origin else learnt
        first_dataset = dataset if first is whole else with_sources_of(config, first)
        trainer = new_trainer(recipe.name, first_dataset, config["seed"], where, first_learnt, validates=False)
        trainer.replay(*stages_of(config, load_weights(run.path)))
        model = recipe.train(trainer, settings).to(where).eval()
        trained = Trained(model, first, first_dataset, first_learnt)
        if origin:
            later = new_trainer(recipe.name, dataset, config["seed"], where, learnt, validates=False)
            later.replay(stages_of_update(trainer.weights))
            model = updated_model(recipe, settings, trained, dataset, later)
        model.freeze()
        scorers = Scorers(model, dataset.history(*splits_read(config, model, dataset, learnt)))
        if has_probe(config):
            _require_same_scores(run, recipe, scorers, where)
        elif recipe_file and recipe.sha256 != config["recipe"]["sha256"]:
            logger.warning(
                f"{recipe_file} differs from the recipe that trained {run.path}, so it may score differently."
            )
    return LoadedRun(run, recipe, whole, dataset, settings, where, learnt, scorers, trained, trainer.weights)


def with_sources_of(config: RunConfig, dataset: Dataset) -> Dataset:
    return dataset if config["sources"] is None else dataset.with_sources(config["sources"])


def _dataset_of(run: Run, origin: TrainedOn, current: Dataset) -> Dataset:
    """The dataset that an updated run's weights were trained on."""
    if origin["fingerprint"] == current.fingerprint:
        return current
    dataset = Dataset.load(run.path / FIRST_DATA)
    if dataset.fingerprint != origin["fingerprint"]:
        raise CdrecError(f"{run.path / FIRST_DATA} is not the dataset that {run.path} was trained on.")
    return dataset


def _recipe_of(run: Run, file: Path | None) -> Recipe:
    """The run's recipe. A run never names code to execute, so one that is not cdrec's has to be given."""
    if file is None and not (run.config["recipe"]["shipped"] and run.config["model"] in shipped_recipes()):
        raise CdrecError(f"{run.path} was trained by a recipe that is not cdrec's. Give its file with --recipe.")
    return Recipe.load(str(file or run.config["model"]))


def _settings_of(run: Run, recipe: Recipe) -> TrainingSettings:
    known = {setting.name for setting in recipe.settings.describe()}
    stored: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in settings_of(run.config, known).items()
    }
    if stored.keys() - known:
        raise CdrecError(f"{recipe.path} is not the recipe that trained {run.path}: their settings differ.")
    return recipe.settings(**stored)


def _require_same_scores(run: Run, recipe: Recipe, scorers: Scorers, device: torch.device) -> None:
    if probes_agree(read_table(run.path / PROBE, ("domain", "user", "scores")), take_probe(scorers, device)):
        return
    then = run.config["versions"]
    now = versions()
    changes = [
        f"{name} was {then[name]} and is {now[name]}" for name in then if now.get(name, then[name]) != then[name]
    ]
    if not recipe.is_shipped and recipe.sha256 != run.config["recipe"]["sha256"]:
        changes.insert(0, f"{recipe.path} has changed")
    raise CdrecError(
        f"{run.path} is refused: {run.config['model']} now gives other scores than its probe holds from training"
        f"{' (' + '; '.join(changes) + ')' if changes else ''}. Use the code that trained it, or train it again."
    )
