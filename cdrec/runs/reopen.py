"""Answer from a run's stored ranks where they suffice, and rebuild its model where they do not."""

from pathlib import Path
from typing import TYPE_CHECKING

from cdrec.data.dataset import Dataset, Split
from cdrec.errors import CdrecError
from cdrec.evaluation.results import STORED_DEPTH, STORED_NEGATIVES, Results
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.runs.stored import Run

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
    if negatives in (None, *STORED_NEGATIVES) and depth <= STORED_DEPTH:
        return run.test
    # Only this path needs torch.
    from cdrec.evaluation.evaluator import evaluate
    from cdrec.training.memory import memory_advice

    with memory_advice():
        model, dataset, where = rebuild(run, data, recipe_file, device)
        return evaluate(model, dataset, Split.TEST, where, [negatives] if negatives else [], depth)


def rebuild(
    run: Run, data: Path | None = None, recipe_file: Path | None = None, device: str = "auto"
) -> tuple["Model", Dataset, "torch.device"]:
    from cdrec.runs.execute import new_trainer
    from cdrec.training.checkpoint import load_weights
    from cdrec.training.device import choose_device

    recipe, dataset, where = _recipe_of(run, recipe_file), run.dataset(data), choose_device(device)
    stored: dict = {
        name: tuple(value) if isinstance(value, list) else value for name, value in run.config["settings"].items()
    }
    if stored.keys() - {setting.name for setting in recipe.settings.describe()}:
        raise CdrecError(f"{recipe.path} is not the recipe that trained {run.path}: their settings differ.")
    trainer = new_trainer(recipe.name, dataset, run.config["seed"], where, run.config["refit"])
    trainer.replay(load_weights(run.path))
    return recipe.train(trainer, recipe.settings(**stored)).to(where), dataset, where


def _recipe_of(run: Run, file: Path | None) -> Recipe:
    """A run never names code to execute: a recipe that is not cdrec's has to be given."""
    if file is None and not (run.config["recipe"]["shipped"] and run.config["model"] in shipped_recipes()):
        raise CdrecError(f"{run.path} was trained by a recipe that is not cdrec's. Give its file with --recipe.")
    return Recipe.load(str(file or run.config["model"]))
