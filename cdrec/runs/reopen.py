"""Answer from a run's stored ranks where they suffice, and rebuild its model where they do not."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cdrec.console import note
from cdrec.data.dataset import Dataset, Split, Splits
from cdrec.errors import CdrecError
from cdrec.evaluation.results import STORED_DEPTH, STORED_NEGATIVES, Results
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.runs.stored import Run
from cdrec.storage import WEIGHTS, file_digest, reading
from cdrec.training.settings import TrainingSettings

if TYPE_CHECKING:
    import torch

    from cdrec.models.base import Model


def results_for(
    run: Run,
    negatives: int | None,
    depth: int,
    data: Path | None = None,
    recipe_file: Path | None = None,
    device: str = "auto",
) -> Results:
    if run.is_final or (negatives in (None, *STORED_NEGATIVES) and depth <= STORED_DEPTH):
        return run.test
    # Only this path needs torch.
    from cdrec.evaluation.evaluator import evaluate
    from cdrec.training.memory import memory_advice

    with memory_advice():
        built = rebuild(run, data, recipe_file, device)
        sampled = [negatives] if negatives else []
        return evaluate(built.model, built.dataset, Split.TEST, built.device, sampled, depth, built.reads)


class Rebuilt(NamedTuple):
    model: Model
    dataset: Dataset
    device: torch.device
    settings: TrainingSettings
    learnt: Splits
    reads: Splits  # for a test case, or a list


def rebuild(run: Run, data: Path | None = None, recipe_file: Path | None = None, device: str = "auto") -> Rebuilt:
    from cdrec.runs.execute import learnt_splits, new_trainer
    from cdrec.runs.migrations import settings_of, splits_read
    from cdrec.training.checkpoint import load_weights
    from cdrec.training.device import choose_device, torch_for

    recipe, dataset, where = _recipe_of(run, recipe_file), run.dataset(data), choose_device(device)
    known = {setting.name for setting in recipe.settings.describe()}
    stored: dict = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in settings_of(run.config, known).items()
    }
    if stored.keys() - known:
        raise CdrecError(f"{recipe.path} is not the recipe that trained {run.path}: their settings differ.")
    with reading(run.path / WEIGHTS) as file:
        if file_digest(file) != run.config["weights"]:
            raise ValueError("it is not the file that this run wrote")
    with torch_for(dataset):
        trainer = new_trainer(recipe.name, dataset, run.config["seed"], where, run.config["refit"], run.is_final)
        trainer.replay(load_weights(run.path))
        settings = recipe.settings(**stored)
        model = recipe.train(trainer, settings).to(where).eval()
    learnt = learnt_splits(run.config["refit"], run.is_final)
    return Rebuilt(model, dataset, where, settings, learnt, splits_read(run.config, model, dataset, learnt))


def _recipe_of(run: Run, file: Path | None) -> Recipe:
    """A run never names code to execute: a recipe that is not cdrec's has to be given."""
    if file is None and not (run.config["recipe"]["shipped"] and run.config["model"] in shipped_recipes()):
        raise CdrecError(f"{run.path} was trained by a recipe that is not cdrec's. Give its file with --recipe.")
    recipe = Recipe.load(str(file or run.config["model"]))
    if file and recipe.sha256 != run.config["recipe"]["sha256"]:
        note(f"{file} differs from the recipe that trained {run.path}, so the model may score differently.")
    return recipe
