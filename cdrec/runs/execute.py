"""Run a recipe: train without the test split, then rank it, then store everything."""

import statistics
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch

from cdrec.console import note
from cdrec.data.audit import describe
from cdrec.data.dataset import BEFORE_TEST, BEFORE_VALID, EVERYTHING, Dataset, Split, Splits
from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.data.knowledge import Catalogue
from cdrec.data.settings import SPLITS_WITHOUT_TIME
from cdrec.errors import CdrecError, DivergenceError
from cdrec.evaluation.cases import Cases, input_splits
from cdrec.evaluation.evaluator import evaluate
from cdrec.evaluation.results import STORED_NEGATIVES, Results
from cdrec.folders import unfinished_folder
from cdrec.graph.backend import kernel_for
from cdrec.models.base import Model
from cdrec.models.sequence import SequenceModel
from cdrec.runs.environment import versions
from cdrec.runs.recipe import Recipe
from cdrec.runs.stored import Run, dataset_paths
from cdrec.storage import UNFINISHED, WEIGHTS, digest, file_digest, write_json
from cdrec.training.checkpoint import save_weights
from cdrec.training.device import choose_device, torch_for
from cdrec.training.loop import validate
from cdrec.training.memory import memory_advice
from cdrec.training.resumption import Journal
from cdrec.training.settings import SOURCE_SWITCHES, TrainingSettings, flag_of
from cdrec.training.shelf import Shelf
from cdrec.training.stage import STOPPING_METRIC, Stage
from cdrec.training.trainer import Trainer


def learnt_splits(refit: bool, final: bool) -> Splits:
    return EVERYTHING if final else (*BEFORE_VALID, Split.VALID) if refit else (Split.TRAIN,)


def new_trainer(
    name: str, dataset: Dataset, seed: int, device: torch.device, refit: bool = False, final: bool = False
) -> Trainer:
    """The one place that decides what training may see."""
    history, domains = (
        dataset.history(*learnt_splits(refit, final)),
        () if refit or final else DOMAINS if dataset.sequential else TARGET_ONLY,
    )
    # Only with windows does more than the training rows come before a validation case.
    known = dataset.history(*BEFORE_VALID) if domains and dataset.split == "windows" else history
    validation = [
        Cases(domain, rows, known) for domain in domains if len(rows := dataset.interactions(domain, Split.VALID))
    ]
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
def validation_score(
    recipe: Recipe,
    settings: TrainingSettings,
    dataset: Dataset,
    seed: int,
    device: torch.device,
    shelves: Path,
    watch: Callable[[float], None],
) -> float:
    """Train as a run would, and neither test nor store it."""
    require_suitable(recipe.name, settings, dataset)
    with torch_for(dataset):
        trainer = new_trainer(recipe.name, dataset, seed, device)
        trainer.watch, trainer.shelf = watch, shelf_for(recipe, dataset, shelves)
        model = recipe.train(trainer, settings).to(device)
        return validate(model, trainer.cases_for(model), device)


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
    final: bool = False,
    reuse: bool = False,
) -> Run:
    """Goes on from where the same run stopped in `out`. With `reuse`, a finished one there is no error."""
    started, dataset, where = time.perf_counter(), Dataset.load(data), choose_device(device)
    require_suitable(recipe.name, settings, dataset)
    plan = {"model": recipe.name, "seed": seed, "refit": refit and not final, "final": final}
    job = recipe.identity(asdict(settings)) | plan | {"dataset": dataset.fingerprint}
    if _is_finished(out, job):
        if reuse:
            return Run.load(out)
        raise CdrecError(
            f"{out} already exists, and holds this very run, finished. `cdrec evaluate` shows its results."
        )
    with torch_for(dataset), unfinished_folder(out, job) as folder:
        try:
            trainer, model, valid, first, elsewhere = _train(
                recipe, settings, dataset, plan, where, shelves, folder.work
            )
            trained = time.perf_counter()
            reads = input_splits(dataset, BEFORE_TEST, learnt_splits(refit, final))
            test = None if final else evaluate(model, dataset, Split.TEST, where, STORED_NEGATIVES, reads=reads)
        except DivergenceError:
            folder.discard()  # so that the command can be repeated with another setting
            raise
        ended, facts = time.perf_counter(), describe(dataset)
        if isinstance(model, SequenceModel) and test and facts["split"] in (*SPLITS_WITHOUT_TIME, "given"):
            note("This split is not by time, so an input can hold events after its test item. Use --split next-item.")
            trainer.labels.append("later events as input")
        config = plan | {
            "recipe": {"shipped": recipe.is_shipped, "sha256": recipe.sha256},
            "settings": asdict(settings),
            "job": digest(job, 64),
            "deterministic": model.deterministic,
            "labels": sorted(set(trainer.labels)),
            "encoder": trainer.encoder,
            "dataset": dataset_paths(data, out) | facts,
            "device": str(where),
            "kernel": kernel_for(where),
            "threads": torch.get_num_threads(),
            "versions": versions(),
        }
        metrics = _accuracy(valid, test) | _cost(model, first.stages) | {"seconds": ended - started + elsewhere}
        metrics |= {"test_seconds": ended - trained} if test else {}
        metrics |= {"diagnostics": first.diagnostics} if first.diagnostics else {}
        history = [{"stage": name} | asdict(epoch) for name, stage in first.stages.items() for epoch in stage.epochs]
        with folder.publish() as result:
            save_weights(trainer.weights, result)
            Run(out, config | {"weights": file_digest(result / WEIGHTS)}, metrics, test).write(result)
            write_json(result / "history.json", {"valid_metric": STOPPING_METRIC, "epochs": history})
    return Run.load(out)


def _is_finished(out: Path, job: dict[str, Any]) -> bool:
    """A run there that is damaged, or too new, is named as such."""
    is_run = all((out / name).exists() for name in ("config.json", WEIGHTS)) and not (out / UNFINISHED).exists()
    return is_run and Run.load(out).config["job"] == digest(job, 64)


class _Findings(NamedTuple):
    """Of the pass that had validation cases. It outlives that pass's data and weights."""

    stages: dict[str, Stage]
    diagnostics: dict[str, float]
    choices: dict[str, dict[str, float]]


def _train(
    recipe: Recipe,
    settings: TrainingSettings,
    dataset: Dataset,
    plan: dict[str, Any],
    device: torch.device,
    shelves: Path | None,
    work: Path,
) -> tuple[Trainer, Model, Results, _Findings, float]:
    """The last number is the seconds that other processes spent on its stages: a run's time is what it takes alone."""
    trainer = new_trainer(recipe.name, dataset, plan["seed"], device)
    trainer.shelf = shelf = shelf_for(recipe, dataset, shelves)
    trainer.resume(Journal(work, "first"))
    model = recipe.train(trainer, settings).to(device)
    valid, elsewhere = evaluate(model, dataset, Split.VALID, device), _seconds_elsewhere(trainer)
    first = _Findings(trainer.stages, trainer.diagnostics, trainer.choices)
    if plan["refit"] or plan["final"]:
        del model
        trainer = new_trainer(recipe.name, dataset, plan["seed"], device, plan["refit"], plan["final"])
        trainer.shelf, trainer.choices = None if plan["final"] else shelf, first.choices
        trainer.refit_epochs = {name: stage.best_epoch for name, stage in first.stages.items()}
        trainer.resume(Journal(work, "refit"))
        model = recipe.train(trainer, settings).to(device)
        elsewhere += _seconds_elsewhere(trainer)
    return trainer, model, valid, first, elsewhere


def _seconds_elsewhere(trainer: Trainer) -> float:
    return sum(stage.seconds_elsewhere for stage in trainer.stages.values())


def _accuracy(valid: Results, test: Results | None) -> dict[str, Any]:
    metrics = {"source_valid" if domain == "source" else "valid": valid.summary(domain) for domain in valid.domains}
    if test is None:
        return metrics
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
