"""A study's finished runs, gathered and tested for its report."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from cdrec.comparison.records import Score, where
from cdrec.comparison.scoreboard import Scoreboard
from cdrec.comparison.systems import TrainedSystem
from cdrec.data.audit import Audit
from cdrec.data.history import DOMAINS
from cdrec.report.study import (
    Failure,
    Family,
    LineupEntry,
    ModelRole,
    SplitSpread,
    StudyComparison,
    StudyModel,
    StudyReport,
    TuningSummary,
)
from cdrec.runs.stored import Run
from cdrec.study.plan import Plan
from cdrec.study.schedule import ModelOnDataset, Schedule, is_finished
from cdrec.training.settings import Role
from cdrec.tuning.trials import Trial, best_trial

type Pairs = list[tuple[str, str | None]]  # the names of a model and of its reference, if it has one


def build_report(plan: Plan, schedule: Schedule, audits: list[Audit]) -> StudyReport:
    """Score and test a study's finished runs. `audits` are those of the plan's datasets, in order."""
    models = []
    scores: list[Score] = []
    comparisons: list[StudyComparison] = []
    for dataset in plan.datasets:
        systems = {}
        for cell in (cell for cell in schedule.cells if cell.dataset is dataset):
            for point in cell.points:
                if runs := [Run.load(task.folder) for task in cell.trainings(point) if is_finished(task)]:
                    system = TrainedSystem(cell.model.name_at(point), runs)
                    systems[system.name] = system
                    models.append(_study_model(cell, system))
        for negatives, margin in plan.margins.items():
            for domain in reversed(DOMAINS):
                board = Scoreboard(list(systems.values()), dataset.name, domain, plan.metrics, negatives)
                scores += board.scores()
                for family, names in _families(plan):
                    pairs = [(systems[a], systems[b]) for a, b in names if b and a != b and {a, b} <= systems.keys()]
                    for row in board.test(pairs, margin):
                        comparisons.append({**row, "family": family})
        _mark_controlled(where(comparisons, family="transfer", dataset=dataset.name), plan, systems)
    return StudyReport(
        title=plan.title,
        reference=plan.reference,
        rival=plan.rival,
        metrics=plan.metrics,
        seeds=plan.seeds,
        trials=plan.trials,
        protocols=[{"negatives": negatives, "margin": str(margin)} for negatives, margin in plan.margins.items()],
        datasets=[
            {**audit, "name": each.name, "group": each.group} for each, audit in zip(plan.datasets, audits, strict=True)
        ],
        lineup=list(_lineup(plan)),
        models=models,
        scores=scores,
        over_splits=list(_over_splits(plan, scores)),
        comparisons=comparisons,
        failures=list(_failures(schedule)),
    )


def _lineup(plan: Plan) -> Iterator[LineupEntry]:
    for model in plan.models:
        role: ModelRole = "variant" if model.variant_of else "main"
        yield {"model": model.name, "role": role, "parent": model.variant_of, "point": {}}
        for point in model.sweep:
            yield {"model": model.name_at(point), "role": "sweep", "parent": model.name, "point": point}


def _over_splits(plan: Plan, scores: list[Score]) -> Iterator[SplitSpread]:
    """The spread over splits for all of the target's users, of each model that finished on every split."""
    groups = {dataset.name: dataset.group for dataset in plan.datasets}
    means = defaultdict(list)
    for row in where(scores, domain="target", group="all"):
        means[groups[row["dataset"]], row["protocol"], row["model"], row["metric"]].append(row["mean"])
    splits = Counter(groups.values())
    for (group, protocol, model, metric), each in means.items():
        if len(each) == splits[group] > 1:
            yield {
                "dataset": group,
                "protocol": protocol,
                "model": model,
                "metric": metric,
                "mean": statistics.fmean(each),
                "split_sd": statistics.stdev(each),
            }


def _families(plan: Plan) -> Iterator[tuple[Family, Pairs]]:
    """The families of tests, each with its pairs of models.

    Each question has its own Holm correction, so that a long sweep does not blunt the main table.
    """
    yield "main", [(model.name, plan.reference) for model in plan.models if not model.variant_of]
    yield (
        "rival",
        [(model.name, plan.rival) for model in plan.models if plan.reference in (model.name, model.variant_of)],
    )
    yield "transfer", [(model.name, model.target_only) for model in plan.models]
    for parent in plan.models:
        yield "ablation", [(model.name, parent.name) for model in plan.models if model.variant_of == parent.name]
        yield "sweep", [(parent.name_at(point), plan.rival or parent.name) for point in parent.sweep]


def _mark_controlled(transfers: list[StudyComparison], plan: Plan, systems: dict[str, TrainedSystem]) -> None:
    """Mark each transfer pair as `controlled` if its sides differ only in the source and their tuned settings."""
    roles = Role.SOURCE_SWITCH, Role.PRETRAINING, Role.STORED_RUN
    free = {model.name: {*model.search.space, *model.search.recipe.settings.names_of(*roles)} for model in plan.models}
    for row in transfers:
        ours, theirs = (systems[name].runs[0].config for name in (row["model"], row["reference"]))
        same = [
            key in free[row["model"]] | free[row["reference"]] or theirs["settings"].get(key) == value
            for key, value in ours["settings"].items()
        ]
        same_links = ("item links" in ours["labels"]) == ("item links" in theirs["labels"])
        row["controlled"] = ours["recipe"] == theirs["recipe"] and all(same) and same_links


def _tuning_summary(trials: list[Trial]) -> TuningSummary:
    best = best_trial(trials)
    return {
        "settings": best["settings"],
        "score": best["score"],
        "states": [trial["state"] for trial in trials],
        "seconds": sum(trial["seconds"] for trial in trials),
    }


def _study_model(cell: ModelOnDataset, system: TrainedSystem) -> StudyModel:
    runs = system.runs
    trials = cell.trials()
    return {
        "dataset": cell.dataset.name,
        **system.describe(),
        "folder": runs[0].path.parent.relative_to(cell.plan.out).as_posix(),
        "tuning": _tuning_summary(trials) if trials else None,
        "curves": [[epoch["valid"] for epoch in run.curve() if epoch["valid"] is not None] for run in runs],
        "hardware": sorted(
            {f"{run.config['device'].partition(':')[0]} with {run.config['threads']} thread(s)" for run in runs}
        ),
    }


def _failures(schedule: Schedule) -> Iterator[Failure]:
    for cell in schedule.cells:
        for model, label, task in cell.pending(has_tuned=True):
            error = schedule.errors.get(task.folder, "It left no result.")
            log = task.log.relative_to(task.root).as_posix()
            yield {"dataset": cell.dataset.name, "model": model, "task": label, "error": error, "log": log}
