"""Run a recipe: train without the test split, then rank it, then store everything."""

import statistics
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from cdrec.console import note
from cdrec.data.audit import describe
from cdrec.data.dataset import Dataset, Split
from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.data.knowledge import Catalogue
from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.evaluator import evaluate
from cdrec.evaluation.results import STORED_NEGATIVES, Results
from cdrec.graph.backend import kernel_for
from cdrec.models.base import Model
from cdrec.models.sequence import SequenceModel
from cdrec.runs.environment import versions
from cdrec.runs.recipe import Recipe
from cdrec.runs.stored import Run
from cdrec.storage import digest, new_folder, require_unused, write_json
from cdrec.training.checkpoint import save_weights
from cdrec.training.device import choose_device, tune_allocators
from cdrec.training.loop import STOPPING_METRIC, Stage
from cdrec.training.memory import memory_advice
from cdrec.training.settings import SOURCE_SWITCHES, TrainingSettings, flag_of
from cdrec.training.shelf import Shelf
from cdrec.training.trainer import Trainer


def new_trainer(name: str, dataset: Dataset, seed: int, device: torch.device, refit: bool = False) -> Trainer:
    """The one place that decides what training may see."""
    tune_allocators(len(dataset.users) + sum(map(len, dataset.items.values())))
    history = dataset.history(Split.TRAIN, Split.VALID_INPUT, Split.VALID) if refit else dataset.history(Split.TRAIN)
    domains = () if refit else DOMAINS if dataset.sequential else TARGET_ONLY
    validation = [cases for domain in domains if len((cases := Cases.of(dataset, domain, Split.VALID)).held_out)]
    if dataset.split != "windows":  # where more than the training rows comes before a validation case
        validation = [replace(cases, history=history) for cases in validation]  # one copy in memory
    return Trainer(name, history, validation, dataset.target_links(), Catalogue.of(dataset), seed, device)


def require_suitable(name: str, settings: TrainingSettings, dataset: Dataset) -> None:
    if dataset.split == "cold-user" and not settings.serves_new_users:
        switch = next((f" Set {flag_of(each)}, or" for each in SOURCE_SWITCHES if hasattr(settings, each)), "")
        raise CdrecError(
            f"{name} would learn from the target alone, where the users that --split cold-user holds out have no rows."
            f"{switch or ' Instead,'} choose a model that reads the source. The baseline without it is popularity."
        )


def shelf_for(recipe: Recipe, dataset: Dataset, shelves: Path | None) -> Shelf | None:
    return Shelf(shelves / f"{recipe.name}-{digest([recipe.sha256, dataset.fingerprint])}") if shelves else None


@memory_advice()
def train_run(
    recipe: Recipe,
    settings: TrainingSettings,
    data: Path,
    out: Path,
    seed: int = 0,
    device: str = "auto",
    refit: bool = False,
    shelves: Path | None = None,
) -> Run:
    require_unused(out)
    out.resolve().parent.mkdir(parents=True, exist_ok=True)  # a bad path should fail before training, not after
    started, dataset, where = time.perf_counter(), Dataset.load(data), choose_device(device)
    require_suitable(recipe.name, settings, dataset)
    trainer = new_trainer(recipe.name, dataset, seed, where)
    trainer.shelf = shelf = shelf_for(recipe, dataset, shelves)
    model = recipe.train(trainer, settings).to(where)
    valid, stages = evaluate(model, dataset, Split.VALID, where), trainer.stages
    borrowed, diagnostics, choices = _shelved_seconds(trainer), trainer.diagnostics, trainer.choices
    if refit:
        trainer = new_trainer(recipe.name, dataset, seed, where, refit=True)
        trainer.shelf, trainer.choices = shelf, choices
        trainer.refit_epochs = {name: stage.best_epoch for name, stage in stages.items()}
        model = recipe.train(trainer, settings).to(where)
        borrowed += _shelved_seconds(trainer)
    trained = time.perf_counter()
    test = evaluate(model, dataset, Split.TEST, where, STORED_NEGATIVES)
    test_seconds = time.perf_counter() - trained
    if (
        isinstance(model, SequenceModel)
        and not dataset.sequential
        and describe(dataset)["split"] in ("random", "given", "cold-user")
    ):
        note("This split is not by time, so an input can hold later events than its test item. Use --split next-item.")
        trainer.labels.append("later events as input")
    config = {
        "model": recipe.name,
        "recipe": {"shipped": recipe.is_shipped, "sha256": recipe.sha256},
        "settings": asdict(settings),
        "seed": seed,
        "refit": refit,
        "deterministic": model.deterministic,
        "labels": sorted(set(trainer.labels)),
        "encoder": trainer.encoder,
        "dataset": {"path": str(data.resolve())} | describe(dataset),
        "device": str(where),
        "kernel": kernel_for(where),
        "threads": torch.get_num_threads(),
        "versions": versions(),
    }
    metrics = _accuracy(valid, test) | _cost(model, stages) | {"seconds": time.perf_counter() - started + borrowed}
    metrics |= {"test_seconds": test_seconds}
    metrics |= {"diagnostics": diagnostics} if diagnostics else {}
    history = [{"stage": name} | asdict(epoch) for name, stage in stages.items() for epoch in stage.epochs]
    with new_folder(out) as folder:
        Run(out, config, metrics, test).write(folder)
        write_json(folder / "history.json", {"valid_metric": STOPPING_METRIC, "epochs": history})
        save_weights(trainer.weights, folder)
    return Run.load(out)


def _shelved_seconds(trainer: Trainer) -> float:
    """A run's time is what it would take alone."""
    return sum(stage.seconds for stage in trainer.stages.values() if stage.shelved)


def _accuracy(valid: Results, test: Results) -> dict[str, Any]:
    metrics = {"source_valid" if domain == "source" else "valid": valid.summary(domain) for domain in valid.domains}
    for domain in test.domains:
        for group in test.groups(domain):
            key = ("source_test" if domain == "source" else "test") + ("" if group == "all" else f"_{group}")
            metrics[key] = test.summary(domain, group)
    return metrics


def _cost(model: Model, stages: dict[str, Stage]) -> dict[str, Any]:
    """The headline figures are those of the last stage."""
    per_stage = {
        name: {
            "epochs": len(stage.epochs),
            "best_epoch": stage.best_epoch,
            "steps_per_epoch": stage.epochs[0].steps,
            "seconds_per_epoch": statistics.median(epoch.seconds for epoch in stage.epochs),
            "seconds": stage.seconds,
            "seconds_to_best": stage.seconds_to_best,
        }
        for name, stage in stages.items()
    }
    last = next(reversed(per_stage.values()), {"epochs": 0, "best_epoch": 0, "seconds_per_epoch": 0.0})
    tuned = next((stage.tuned_parameters for stage in reversed(stages.values())), 0)
    total = sum(parameter.numel() for parameter in model.parameters())
    return last | {"parameters": {"tuned": tuned, "total": total}, "stages": per_stage}
