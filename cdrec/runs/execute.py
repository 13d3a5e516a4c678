"""Run a recipe: train without the test split, then rank it, then store everything."""

import logging
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch

from cdrec.data.audit import describe
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, TARGET_ONLY, Domain
from cdrec.data.item_knowledge import ItemKnowledge
from cdrec.data.split import BEFORE_VALID, EVERYTHING, Split, Splits
from cdrec.errors import CdrecError, DivergenceError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.evaluator import evaluate, scorers_for
from cdrec.evaluation.ranking import Scorers
from cdrec.evaluation.results import STORED_NEGATIVES, Results
from cdrec.folders import unfinished_folder
from cdrec.models.base import Model
from cdrec.runs.environment import how_it_ran
from cdrec.runs.migrations import released_jobs
from cdrec.runs.probe import PROBE, take_probe
from cdrec.runs.recipe import Recipe
from cdrec.runs.records import DATA, FORMAT_VERSION, RunConfig, RunMetrics
from cdrec.runs.sources import named_sources
from cdrec.runs.stored import Run
from cdrec.spelling import flag_of
from cdrec.storage import UNFINISHED, WEIGHTS, checked, digest, file_digest, read_json, write_json, write_table
from cdrec.training.checkpoints import Journal
from cdrec.training.device import choose_device, torch_for
from cdrec.training.loop import validate
from cdrec.training.memory import memory_advice
from cdrec.training.settings import Role, TrainingSettings
from cdrec.training.stage import STOPPING_METRIC, Epoch, Stage
from cdrec.training.stage_cache import StageCache
from cdrec.training.trainer import Trainer
from cdrec.training.weights import save_weights

logger = logging.getLogger(__name__)


def learnt_splits(refit: bool, final: bool) -> Splits:
    return EVERYTHING if final else (*BEFORE_VALID, Split.VALID) if refit else (Split.TRAIN,)


def new_trainer(
    name: str,
    dataset: Dataset,
    seed: int,
    device: torch.device,
    learnt: Splits = (Split.TRAIN,),
    validates: bool = True,
) -> Trainer:
    """A trainer on the `learnt` rows. This is the one place that decides what training may see."""
    history = dataset.history(*learnt)
    domains = dataset.protocol.case_domains if validates else ()
    validation = [cases for domain in domains if len((cases := Cases.of(dataset, domain, Split.VALID)).held_out)]
    return Trainer(name, history, validation, dataset.target_links(), ItemKnowledge.of(dataset), seed, device)


def require_suitable(name: str, settings: TrainingSettings, dataset: Dataset) -> None:
    serves_new_users = settings.serves_new_users and bool(dataset.source_sizes or not settings.uses_source)
    if settings.needs_source and not dataset.source_sizes:
        switches = [each for each in settings.names_of(Role.SOURCE_SWITCH) if vars(settings)[each] is True]
        advice = f"Give {flag_of(f'no_{switches[0]}')} to train it on" if switches else "Fusion, for one, can train on"
        raise CdrecError(f"{name} needs a source, and has none here. {advice} the target alone.")
    if dataset.protocol.holds_out_users and not (serves_new_users or dataset.has_given_test):
        switch = next((f" Set {flag_of(each)}, or" for each in settings.names_of(Role.SOURCE_SWITCH)), " Instead,")
        raise CdrecError(
            f"{name} would know users from the target alone, where those that --split {dataset.settings.split} holds "
            f"out have no rows.{switch} choose a model that reads the source. The baseline without it is popularity."
        )


def stage_cache_for(recipe: Recipe, dataset: Dataset, cache_root: Path | None) -> StageCache | None:
    return (
        StageCache(cache_root / f"{recipe.name}-{digest([recipe.sha256, dataset.fingerprint])}") if cache_root else None
    )


@memory_advice()
def validation_score(
    recipe: Recipe,
    settings: TrainingSettings,
    dataset: Dataset,
    seed: int,
    device: torch.device,
    cache_root: Path,
    watch: Callable[[float], None],
) -> float:
    """Train as a run would, and neither test nor store it."""
    require_suitable(recipe.name, settings, dataset)
    with torch_for(dataset):
        trainer = new_trainer(recipe.name, dataset, seed, device)
        trainer.watch = watch
        trainer.stage_cache = stage_cache_for(recipe, dataset, cache_root)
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
    cache_root: Path | None = None,
    final: bool = False,
    reuse: bool = False,
    sources: Sequence[str] | None = None,
    validated: Run | None = None,
) -> Run:
    """Train, test and store a run.

    Goes on from where the same run stopped in `out`. With `reuse`, a finished one there is no error.
    With `sources` it reads only those, and ranks only the target. A refit or a final run takes its epochs and choices
    from the `validated` run, if there is one, and so skips its first pass.
    """
    started = time.perf_counter()
    whole = Dataset.load(data)
    sources = None if sources is None else named_sources(sources, whole)
    dataset = whole if sources is None else whole.with_sources(sources)
    where = choose_device(device)
    require_suitable(recipe.name, settings, dataset)
    plan = _Plan(recipe.name, seed, refit and not final, final, sources)
    job = _job(recipe, settings, plan, whole)
    if _is_finished(out, [job, *released_jobs(recipe, job)]):
        if reuse:
            return Run.load(out)
        raise CdrecError(
            f"{out} already exists, and holds this very run, finished. `cdrec evaluate` shows its results."
        )
    with torch_for(dataset), unfinished_folder(out, job) as folder:
        try:
            trained = _train(recipe, settings, dataset, plan, where, cache_root, folder.work, validated)
            test_started = time.perf_counter()
            model = trained.model
            scorers = (
                Scorers(model, dataset.history()) if final else scorers_for(model, dataset, Split.TEST, plan.learnt)
            )
            test = (
                None if final else evaluate(scorers, dataset, Split.TEST, where, STORED_NEGATIVES, domains=plan.ranked)
            )
            ended = time.perf_counter()
            probe = take_probe(scorers, where)
        except DivergenceError:
            folder.discard()  # so that the command can be repeated with another setting
            raise
        labels = set(trained.trainer.labels)
        if model.reads_order and test and (dataset.has_given_test or not dataset.protocol.by_time):
            logger.warning(
                "This split is not by time, so an input can hold events after its test item. Use --split next-item."
            )
            labels.add("later events as input")
        findings = trained.findings
        metrics = findings.valid | accuracy(test) | _cost(model, findings.stages)
        metrics["seconds"] = ended - started + trained.seconds_elsewhere
        metrics |= {"test_seconds": ended - test_started} if test else {}
        metrics |= {"diagnostics": findings.diagnostics} if findings.diagnostics else {}
        epochs = [{"stage": name} | asdict(epoch) for name, stage in findings.stages.items() for epoch in stage.epochs]
        with folder.publish() as result:
            save_weights(trained.trainer.weights, result)
            config: RunConfig = {
                "format_version": FORMAT_VERSION,
                "model": plan.model,
                "seed": seed,
                "refit": plan.refit,
                "final": final,
                "recipe": {"shipped": recipe.is_shipped, "sha256": recipe.sha256},
                "settings": asdict(settings),
                "job": digest(job, 64),
                "deterministic": model.deterministic,
                "labels": sorted(labels),
                "encoder": trained.trainer.encoder,
                "dataset": {"path": str(data.resolve()), **describe(whole)},
                "sources": plan.sources,
                "source_use": {
                    "read": list(dataset.source_sizes) if settings.uses_source else [],
                    "settings": settings.names_of(Role.SOURCE_SWITCH, Role.PRETRAINING, Role.STORED_RUN),
                },
                **how_it_ran(where),
                "weights": file_digest(result / WEIGHTS),
            }
            Run(out, config, checked(RunMetrics, metrics), test).write(result)
            write_json(
                result / "history.json",
                {"valid_metric": STOPPING_METRIC, "epochs": epochs, "choices": findings.choices},
            )
            write_table(result / PROBE, probe)
            (result / DATA).mkdir()
            whole.write(result / DATA)
    return Run.load(out)


class _Plan(NamedTuple):
    model: str
    seed: int
    refit: bool
    final: bool
    sources: list[str] | None

    @property
    def ranked(self) -> tuple[Domain, ...]:
        """With chosen sources, the source's cases are not the dataset's, and could not be paired with other runs'."""
        return DOMAINS if self.sources is None else TARGET_ONLY

    @property
    def learnt(self) -> Splits:
        return learnt_splits(self.refit, self.final)


def _job(recipe: Recipe, settings: TrainingSettings, plan: _Plan, dataset: Dataset) -> dict[str, Any]:
    """All that decides a run."""
    chosen = {name: value for name, value in plan._asdict().items() if value is not None}
    return recipe.identity(asdict(settings)) | chosen | {"dataset": dataset.fingerprint}


def _is_finished(out: Path, jobs: list[dict[str, Any]]) -> bool:
    """Whether `out` holds one of these jobs, done. A run there that is damaged, or too new, is named as such."""
    is_run = all((out / name).exists() for name in ("config.json", WEIGHTS)) and not (out / UNFINISHED).exists()
    return is_run and Run.load(out).config["job"] in [digest(job, 64) for job in jobs]


class _Findings(NamedTuple):
    """What the first pass through a recipe, which has validation cases, finds."""

    valid: dict[str, Any]
    stages: dict[str, Stage]
    diagnostics: dict[str, float]
    choices: dict[str, dict[str, float]]

    @classmethod
    def of(cls, run: Run) -> _Findings:
        stages = {}
        for name, cost in run.metrics["stages"].items():
            epochs = [each for each in run.epochs() if each["stage"] == name]
            stages[name] = Stage(
                run.metrics["parameters"]["tuned"],
                epochs=[
                    Epoch(each["epoch"], each["loss"], each["valid"], each["steps"], each["seconds"]) for each in epochs
                ],
                best_epoch=cost["best_epoch"],
                seconds=cost["seconds"],
                seconds_to_best=cost["seconds_to_best"],
            )
        choices = read_json(run.path / "history.json")["choices"]
        return cls({"valid": run.metrics["valid"]}, stages, run.metrics.get("diagnostics", {}), choices)


class _Trained(NamedTuple):
    """The last pass through a recipe."""

    trainer: Trainer
    model: Model
    findings: _Findings
    seconds_elsewhere: float  # that other processes spent on its stages: a run's time is what it takes alone


def _train(
    recipe: Recipe,
    settings: TrainingSettings,
    dataset: Dataset,
    plan: _Plan,
    device: torch.device,
    cache_root: Path | None,
    work: Path,
    validated: Run | None,
) -> _Trained:
    stage_cache = stage_cache_for(recipe, dataset, cache_root)
    elsewhere = 0.0
    if validated:
        findings = _Findings.of(validated)
    else:
        trainer = new_trainer(recipe.name, dataset, plan.seed, device)
        trainer.stage_cache = stage_cache
        trainer.resume(Journal(work, "first"))
        model = recipe.train(trainer, settings).to(device)
        valid = evaluate(scorers_for(model, dataset, Split.VALID), dataset, Split.VALID, device, domains=plan.ranked)
        scores = {"source_valid" if each == "source" else "valid": valid.summary(each) for each in valid.domains}
        findings = _Findings(scores, trainer.stages, trainer.diagnostics, trainer.choices)
        elsewhere = _seconds_elsewhere(trainer)
        if not (plan.refit or plan.final):
            return _Trained(trainer, model, findings, elsewhere)
        del model
    trainer = new_trainer(recipe.name, dataset, plan.seed, device, plan.learnt, validates=False)
    trainer.stage_cache = None if plan.final else stage_cache
    trainer.choices = findings.choices
    trainer.refit_epochs = {name: stage.best_epoch for name, stage in findings.stages.items()}
    trainer.resume(Journal(work, "refit"))
    model = recipe.train(trainer, settings).to(device)
    return _Trained(trainer, model, findings, elsewhere + _seconds_elsewhere(trainer))


def _seconds_elsewhere(trainer: Trainer) -> float:
    return sum(stage.seconds_elsewhere for stage in trainer.stages.values())


def accuracy(test: Results | None) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    if test is None:
        return metrics
    for domain in test.domains:
        for group in test.groups(domain):
            key = ("source_test" if domain == "source" else "test") + ("" if group == "all" else f"_{group}")
            metrics[key] = test.summary(domain, group)
    return metrics


def _cost(model: Model, stages: dict[str, Stage]) -> dict[str, Any]:
    """A run's epochs, seconds and parameters. The headline figures are those of the last stage."""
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
