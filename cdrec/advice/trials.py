"""Train the candidates, the most telling first, for as long as the user's minutes last."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from cdrec.advice.budget import affordable_effort
from cdrec.advice.candidates import Ablation, Candidate, quick_baselines, trained_baselines
from cdrec.data.dataset import Dataset
from cdrec.data.split import Split
from cdrec.errors import CdrecError, TooLittleDataError
from cdrec.models.fusion.walk import is_large
from cdrec.progress import Show, display
from cdrec.runs.recipe import Recipe
from cdrec.runs.stored import Run
from cdrec.storage import checked, read_manifest, reading, replace_json
from cdrec.training.device import choose_device
from cdrec.workers.executors import Executor, outcome_of
from cdrec.workers.tasks import Outcome, Training

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_PLAN = "plan.json"
_FUSIONS_SHARE = 0.7  # of the time; the baselines, the statistics and errors of the estimate get the rest
_REPORT_SECONDS = 10
_MARGIN = 1.2


class Plan(TypedDict):
    """What was decided by the clock, so that a resumed command decides alike."""

    format_version: int
    fingerprint: str
    cases: int
    users: int | None
    seconds: float  # spent on finished runs
    finished: list[str]  # their folders' names
    closed: bool  # no more runs are to be begun


@dataclass(eq=False)
class Trials:
    """The runs of one folder of advice."""

    dataset: Dataset
    data: Path
    out: Path
    device: str
    seconds: float  # allowed in all
    started: float  # by the monotonic clock
    show: Show
    executor: Executor | None = None
    runs: dict[Candidate, list[Run]] = field(default_factory=dict)  # one a seed
    skipped: list[Candidate] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.plan = self._plan()
        self.started -= self.plan["seconds"]
        # Were only the runs with large sources pruned, that would count as the sources' effect.
        prune = is_large(self.dataset.history(Split.TRAIN))
        settings = {"cases": self.plan["cases"], "sequence_model": False, "prune": prune}
        self.ablation = Ablation.of("fusion", self.dataset, settings)
        self.tested = self.data if self.plan["users"] is None else self.out / "sample"
        if self.plan["users"] and not self.tested.exists():
            self.dataset.with_cases_of(self.plan["users"]).save(self.tested)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    def _plan(self) -> Plan:
        if (file := self.out / _PLAN).exists():
            stored = read_manifest(file, "advice", FORMAT_VERSION)
            with reading(file):
                plan = checked(Plan, stored)
            if plan["fingerprint"] != self.dataset.fingerprint:
                raise CdrecError(f"{self.out} holds advice on other data. Choose another --out.")
            return plan
        self.show(self.spent, "timing this machine")
        count = len(Ablation.of("fusion", self.dataset, {}).candidates)
        seconds = _FUSIONS_SHARE * (self.seconds - self.spent)
        effort = affordable_effort(self.dataset, count, seconds, choose_device(self.device))
        plan = Plan(
            format_version=FORMAT_VERSION,
            fingerprint=self.dataset.fingerprint,
            cases=effort.cases,
            users=effort.users,
            seconds=0,
            finished=[],
            closed=False,
        )
        replace_json(file, plan)
        return plan

    def run(self, seeds: int) -> None:
        """Train the ablation and the quick baselines; then, while time is left, other baselines and more seeds."""
        try:
            self._train_all(self.ablation.candidates, 0)
        except TooLittleDataError:
            logger.info("The data is too small for fusion, so walk takes its place.")
            self.runs.clear()
            self.ablation = Ablation.of("walk", self.dataset, {})
            self._train_all(self.ablation.candidates, 0)
        self._train_all(quick_baselines(self.dataset), 0)
        costs = [self.runs[each][0].metrics["seconds"] for each in self.ablation.candidates]
        for candidate in trained_baselines(self.dataset):
            if self._may_begin(candidate, 0, costs[0] / 2, costs[0]):
                self._train_all([candidate], 0)
            else:
                self.skipped.append(candidate)
        noisy = [each for each in self.ablation.candidates if not self.runs[each][0].config["deterministic"]]
        for seed in range(1, seeds) if noisy else ():
            if not self._may_begin(noisy[0], seed, sum(costs), costs[0]):
                break
            self._train_all(noisy, seed)
        self.plan["closed"] = True
        replace_json(self.out / _PLAN, self.plan)

    def _may_begin(self, candidate: Candidate, seed: int, cost: float, final_cost: float) -> bool:
        if candidate.folder(self.out, seed).name in self.plan["finished"]:
            return True
        return not self.plan["closed"] and self.spent + _MARGIN * (cost + final_cost) + _REPORT_SECONDS < self.seconds

    def _train_all(self, candidates: list[Candidate], seed: int) -> None:
        due = [each for each in candidates if len(self.runs.get(each, ())) <= seed]
        tasks = [each.task(self.tested, self.out, seed) for each in due]
        for candidate, task, sent in zip(due, tasks, list(map(self._send, tasks)), strict=True):
            with self._announced(candidate.name + f", seed {seed}" * bool(seed)):
                run = self._finish(task, sent)
            self.runs.setdefault(candidate, []).append(run)
            if task.folder.name not in self.plan["finished"]:
                self.plan["finished"].append(task.folder.name)
                self.plan["seconds"] = self.spent
                replace_json(self.out / _PLAN, self.plan)

    def train_final(self, candidate: Candidate) -> None:
        task = candidate.task(self.data, self.out, 0, validated=self.runs[candidate][0])
        with self._announced(f"{candidate.name}, on every row"):
            self._finish(task, self._send(task))

    def _send(self, task: Training) -> Future[Outcome] | None:
        return self.executor.submit(task) if self.executor else None

    def _finish(self, task: Training, sent: Future[Outcome] | None) -> Run:
        """Wait for a run that a worker has, or else train it here."""
        if sent is None:
            task.work(Recipe.load(str(task.recipe)), self.device)
        elif error := outcome_of(sent).error:
            raise error
        return Run.load(task.folder)

    @contextmanager
    def _announced(self, name: str) -> Iterator[None]:
        """Show one bar for all runs, in place of each run's own bars and lines."""

        def show(done: float, status: str) -> None:
            self.show(min(self.spent, self.seconds), name)

        training = logging.getLogger("cdrec.training")
        level = training.level
        training.setLevel(logging.WARNING)
        show(0, "")
        try:
            with display.set(lambda label, total: nullcontext(show)):
                yield
        finally:
            training.setLevel(level)
