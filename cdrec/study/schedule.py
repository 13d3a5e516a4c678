"""Take a plan from what its folder already holds to finished runs."""

import logging
import uuid
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cdrec.errors import CdrecError
from cdrec.folders import is_resumable, is_unused
from cdrec.progress import progress
from cdrec.runs.migrations import as_released
from cdrec.runs.stored import Run
from cdrec.spelling import printable
from cdrec.storage import WEIGHTS, digest
from cdrec.study.datasets import PlannedDataset
from cdrec.study.executors import Executor
from cdrec.study.plan import Plan, PlannedModel
from cdrec.study.tasks import Task, Training, Tuning
from cdrec.tuning.search import Search, Trial, stored_trials

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Cell:
    """One model on one dataset: its tuning, then its runs. Folders are named by what decides their content."""

    plan: Plan
    dataset: PlannedDataset
    fingerprint: str  # empty in a dry run, for a dataset that is not prepared yet
    model: PlannedModel

    def _task(self, settings: dict[str, Any], kind: str, identity: object, below: str = "") -> dict[str, Any]:
        recipe = self.model.search.recipe
        out = self.plan.out
        folder = out / kind / self.fingerprint[:12] / f"{recipe.name}-{digest(identity, 12)}" / below
        code = {"recipe": recipe.path.resolve(), "recipe_sha256": recipe.sha256}
        data = {"data": self.dataset.folder, "fingerprint": self.fingerprint}
        return {"study": out, "settings": settings, "folder": folder} | code | data

    @cached_property
    def tuning(self) -> Tuning:
        search = self.model.search
        task = self._task(search.fixed, "tuning", search.identity(self.fingerprint))
        return Tuning(**task, space=search.space, trials=self.plan.trials_of(self.model))

    @cached_property
    def _released(self) -> Search | None:
        """The search as format 1 named it, whose finished work still counts."""
        recipe = as_released(self.model.search.recipe)
        return replace(self.model.search, recipe=recipe) if recipe else None

    def trials(self) -> list[Trial]:
        """The stored trials, up to the budget. Trials that all failed count as none."""
        if self._released and len(earlier := self._stored_trials(self._released)) == self.tuning.trials:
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
        """None until tuning has ended."""
        search = self.model.search
        trials = self.trials()
        return None if len(trials) < self.tuning.trials else search.best(trials) if trials else search.fixed

    def trainings(self, point: dict[str, Any]) -> list[Training]:
        """One for each seed, with a point of the model's sweep or with none."""
        if (tuned := self.settings()) is None:
            return []
        return [self._training(tuned | point, seed) for seed in self.plan.seeds]

    def _training(self, settings: dict[str, Any], seed: int) -> Training:
        def task(search: Search) -> Training:
            identity = [search.recipe.identity(settings), self.plan.refit]
            return Training(**self._task(settings, "runs", identity, f"seed-{seed}"), seed=seed, refit=self.plan.refit)

        if self._released and is_finished(earlier := task(self._released)):
            return earlier
        return task(self.model.search)

    @property
    def points(self) -> list[dict[str, Any]]:
        return [{}, *self.model.sweep]

    def pending(self) -> list[tuple[str, str, Task]]:
        """What can start now: the model's name, a word for the task, and the task."""
        if self.settings() is None:
            return [(self.model.name, "tuning", self.tuning)]
        return [
            (self.model.name_at(point), f"seed {task.seed}", task)
            for point in self.points
            for task in self.trainings(point)
            if not is_finished(task)
        ]

    def runs_left(self) -> int:
        return len(self.points) * len(self.plan.seeds) if self.settings() is None else len(self.pending())


def is_finished(task: Task) -> bool:
    try:
        (run := Run.load(task.folder)).curve()
    except CdrecError:
        return False
    return run.config["dataset"]["fingerprint"] == task.fingerprint and (task.folder / WEIGHTS).is_file()


@dataclass
class Schedule:
    cells: list[Cell]
    errors: dict[Path, str] = field(default_factory=dict)  # by the task's folder

    def run(self, executor: Executor) -> None:
        """Models with equal settings share a task, so every cell is asked again when a tuning ends."""
        waiting: deque[tuple[str, Task]] = deque()
        running: dict[Future[str | None], tuple[str, Task]] = {}
        known: set[Path] = set()

        def enqueue(cells: list[Cell]) -> None:
            for cell in cells:
                for model, what, task in cell.pending():
                    if task.folder not in known:
                        known.add(task.folder)
                        _set_damaged_aside(cell, task)
                        waiting.append((printable(f"{cell.dataset.name}: {model}, {what}"), task))

        enqueue(self.cells)
        done = 0
        total = sum(cell.runs_left() + (cell.settings() is None) for cell in self.cells)
        with progress("Study", total) as show:
            while waiting or running:
                while waiting and len(running) < executor.slots:
                    name, task = waiting.popleft()
                    running[executor.submit(task)] = name, task
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    (name, task) = running.pop(future)
                    done = done + 1
                    lost = future.exception()
                    if error := f"Its worker was lost: {lost}" if lost else future.result():
                        self.errors[task.folder] = error
                    logger.info(
                        f"[{done} of at most {total}] {name}" + (f" FAILED: {printable(error)}" if error else "")
                    )
                    show(done, "")
                    if isinstance(task, Tuning):
                        enqueue([cell for cell in self.cells if cell.tuning.folder == task.folder])


def _set_damaged_aside(cell: Cell, task: Task) -> None:
    if isinstance(task, Tuning):
        try:
            stored_trials(task.folder, cell.model.search.identity(cell.fingerprint))
            return
        except CdrecError:
            pass
    if not (is_unused(task.folder) or is_resumable(task.folder)):
        aside = task.study / "damaged" / f"{task.log.stem}-{uuid.uuid4().hex[:8]}"
        aside.parent.mkdir(exist_ok=True)
        task.folder.rename(aside)
        logger.warning(f"{task.folder} cannot be read. It was moved to {aside}, and is done again.")
