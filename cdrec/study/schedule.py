"""Find the tasks of a plan that its folder lacks, and run them in order."""

import logging
import uuid
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from cdrec.errors import CdrecError
from cdrec.folders import is_resumable, is_unused
from cdrec.progress import progress
from cdrec.runs.migrations import as_released
from cdrec.runs.recipe import Recipe
from cdrec.runs.stored import Run
from cdrec.spelling import printable
from cdrec.storage import WEIGHTS, digest
from cdrec.study.datasets import PlannedDataset
from cdrec.study.plan import Plan, PlannedModel
from cdrec.training.search import Space
from cdrec.tuning.search import stored_trials, tune
from cdrec.tuning.trials import Search, Trial, best_trial
from cdrec.workers.executors import Executor, outcome_of
from cdrec.workers.tasks import Outcome, Task, Training

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning(Task):
    """The task of running a model's search on one dataset."""

    space: Space
    trials: int

    def work(self, recipe: Recipe, device: str) -> None:
        search = Search(recipe, self.settings, self.space)
        best_trial(tune(search, self.data, self.folder, self.trials, device, self.cache_root))  # or fail


class PendingTask(NamedTuple):
    """A task that can start now, with the names by which logs and reports call it."""

    model: str
    label: str  # "tuning", or such as "seed 0"
    task: Task


class _TaskFields(TypedDict):
    """The arguments that every kind of `Task` takes."""

    root: Path
    recipe: Path
    recipe_sha256: str
    settings: dict[str, Any]
    data: Path
    fingerprint: str
    folder: Path


@dataclass(eq=False)
class ModelOnDataset:
    """One model on one dataset: its tuning, then its runs. Folders are named by what decides their content."""

    plan: Plan
    dataset: PlannedDataset
    fingerprint: str  # empty in a dry run, for a dataset that is not prepared yet
    model: PlannedModel

    def _task(self, settings: dict[str, Any], kind: str, identity: object, below: str = "") -> _TaskFields:
        recipe = self.model.search.recipe
        out = self.plan.out
        folder = out / kind / self.fingerprint[:12] / f"{recipe.name}-{digest(identity, 12)}" / below
        return {
            "root": out,
            "recipe": recipe.path.resolve(),
            "recipe_sha256": recipe.sha256,
            "settings": settings,
            "data": self.dataset.folder,
            "fingerprint": self.fingerprint,
            "folder": folder,
        }

    @cached_property
    def tuning(self) -> Tuning:
        search = self.model.search
        task = self._task(search.fixed, "tuning", search.identity(self.fingerprint))
        return Tuning(**task, space=search.space, trials=self.plan.trials_of(self.model))

    @cached_property
    def _format_1_search(self) -> Search | None:
        """The search as format 1 named it, whose finished work still counts."""
        recipe = as_released(self.model.search.recipe)
        return replace(self.model.search, recipe=recipe) if recipe else None

    def trials(self) -> list[Trial]:
        """The stored trials, up to the budget. Trials that all failed count as none."""
        if self._format_1_search and len(earlier := self._stored_trials(self._format_1_search)) == self.tuning.trials:
            return earlier
        return self._stored_trials(self.model.search)

    def _stored_trials(self, search: Search) -> list[Trial]:
        identity = search.identity(self.fingerprint)
        try:
            trials = stored_trials(self._task({}, "tuning", identity)["folder"], identity)[: self.tuning.trials]
        except CdrecError:
            return []
        return trials if any(trial["state"] == "complete" for trial in trials) else []

    def settings(self) -> dict[str, Any] | None:
        """The fixed and tuned settings of the model's runs, or None until tuning has ended."""
        search = self.model.search
        trials = self.trials()
        return None if len(trials) < self.tuning.trials else search.best(trials) if trials else search.fixed

    def trainings(self, point: dict[str, Any]) -> list[Training]:
        """The training task of each seed at a point of the sweep, or none until tuning has ended."""
        if (tuned := self.settings()) is None:
            return []
        return [self._training(tuned | point, seed) for seed in self.plan.seeds]

    def _training(self, settings: dict[str, Any], seed: int) -> Training:
        def task(search: Search) -> Training:
            identity = [search.recipe.identity(settings), self.plan.refit]
            return Training(**self._task(settings, "runs", identity, f"seed-{seed}"), seed=seed, refit=self.plan.refit)

        if self._format_1_search and is_finished(earlier := task(self._format_1_search)):
            return earlier
        return task(self.model.search)

    @property
    def points(self) -> list[dict[str, Any]]:
        """The changes to the tuned settings that are run: none, then each point of the sweep."""
        return [{}, *self.model.sweep]

    def pending(self, has_tuned: bool = False) -> list[PendingTask]:
        """The unfinished tasks that can start now: the tuning, or else the runs.

        Trials that lacked memory get another try, unless this start of the study `has_tuned` the model already.
        """
        if self.settings() is None if has_tuned else self.trials_left():
            return [PendingTask(self.model.name, "tuning", self.tuning)]
        return [
            PendingTask(self.model.name_at(point), f"seed {task.seed}", task)
            for point in self.points
            for task in self.trainings(point)
            if not is_finished(task)
        ]

    def trials_left(self) -> int:
        return self.tuning.trials - sum(not each.get("lacked_memory") for each in self.trials())

    def runs_left(self) -> int:
        return len(self.points) * len(self.plan.seeds) if self.trials_left() else len(self.pending())


def is_finished(task: Task) -> bool:
    """Whether the task's folder holds a whole, readable run on the task's dataset."""
    try:
        run = Run.load(task.folder)
        run.curve()
    except CdrecError:
        return False
    return run.config["dataset"]["fingerprint"] == task.fingerprint and (task.folder / WEIGHTS).is_file()


@dataclass
class Schedule:
    """A study's cells, and the errors of the tasks that failed."""

    cells: list[ModelOnDataset]
    errors: dict[Path, str] = field(default_factory=dict)  # by the task's folder

    def run(self, executor: Executor) -> None:
        """Run every pending task, and each model's runs once its tuning has ended.

        Models with equal settings share a task, so every cell is asked again when a tuning ends.
        """
        waiting: deque[tuple[str, Task]] = deque()
        running: dict[Future[Outcome], tuple[str, Task]] = {}
        known: set[Path] = set()

        def enqueue(cells: list[ModelOnDataset], has_tuned: bool = False) -> None:
            for cell in cells:
                for model, label, task in cell.pending(has_tuned):
                    if task.folder not in known:
                        known.add(task.folder)
                        _set_damaged_aside(cell, task)
                        waiting.append((printable(f"{cell.dataset.name}: {model}, {label}"), task))

        enqueue(self.cells)
        done = 0
        total = sum(cell.runs_left() + bool(cell.trials_left()) for cell in self.cells)
        with progress("Study", total) as show:
            while waiting or running:
                while waiting and len(running) < executor.slots:
                    name, task = waiting.popleft()
                    running[executor.submit(task)] = name, task
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    name, task = running.pop(future)
                    done += 1
                    if error := str(outcome_of(future).error or ""):
                        self.errors[task.folder] = error
                    logger.info(
                        f"[{done} of at most {total}] {name}" + (f" FAILED: {printable(error)}" if error else "")
                    )
                    show(done, "")
                    if isinstance(task, Tuning):
                        enqueue([cell for cell in self.cells if cell.tuning.folder == task.folder], has_tuned=True)


def _set_damaged_aside(cell: ModelOnDataset, task: Task) -> None:
    """Move a task's folder to `damaged/` if the task can neither start nor resume in it."""
    if isinstance(task, Tuning):
        try:
            stored_trials(task.folder, cell.model.search.identity(cell.fingerprint))
            return
        except CdrecError:
            pass
    if not (is_unused(task.folder) or is_resumable(task.folder)):
        aside = task.root / "damaged" / f"{task.log.stem}-{uuid.uuid4().hex[:8]}"
        aside.parent.mkdir(exist_ok=True)
        task.folder.rename(aside)
        logger.warning(f"{task.folder} cannot be read. It was moved to {aside}, and is done again.")
