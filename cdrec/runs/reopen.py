"""Rebuild a stored run's model, for what its stored ranks cannot answer."""

from collections.abc import Sequence
from pathlib import Path

from cdrec.data.dataset import Dataset, Split
from cdrec.errors import CdrecError
from cdrec.evaluation.evaluator import evaluate
from cdrec.evaluation.results import Results
from cdrec.runs.execute import new_trainer
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.runs.stored import Run
from cdrec.training.checkpoint import load_weights
from cdrec.training.device import choose_device


def rank_again(
    run: Run,
    negatives: Sequence[int],
    depth: int,
    data: Path | None = None,
    recipe_file: Path | None = None,
    device: str = "auto",
) -> Results:
    config, where = run.config, choose_device(device)
    # A run never names the code to execute: a recipe of the user's own has to be given.
    if recipe_file is None and not (config["recipe"]["shipped"] and config["model"] in shipped_recipes()):
        raise CdrecError(f"{run.path} was trained by a recipe that is not cdrec's. Give its file with --recipe.")
    recipe = Recipe.load(str(recipe_file or config["model"]))
    data = data or Path(config["dataset"]["path"])
    if not data.is_dir():
        raise CdrecError(f"The run's dataset is not at {data}. Give its folder with --data.")
    dataset = Dataset.load(data)
    if dataset.fingerprint != config["dataset"]["fingerprint"]:
        raise CdrecError(f"{data} is not the dataset that {run.path} was trained on.")
    stored: dict = {
        name: tuple(value) if isinstance(value, list) else value for name, value in config["settings"].items()
    }
    if stored.keys() - {setting.name for setting in recipe.settings.describe()}:
        raise CdrecError(f"{recipe.path} is not the recipe that trained {run.path}: their settings differ.")
    trainer = new_trainer(recipe.name, dataset, config["seed"], where, config["refit"])
    trainer.weights = load_weights(run.path)
    model = recipe.train(trainer, recipe.settings(**stored)).to(where)
    return evaluate(model, dataset, Split.TEST, where, negatives, depth)
