"""The pieces of work that a study hands to a worker, in this or another machine's process."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdrec.data.manifest import MANIFEST
from cdrec.errors import CdrecError, reported
from cdrec.graph.backend import use_threads
from cdrec.runs.execute import train_run
from cdrec.runs.recipe import Recipe
from cdrec.storage import read_json
from cdrec.training.search import Space
from cdrec.tuning.search import Search, best_trial, tune


@dataclass(frozen=True)
class Task:
    """A unit of a study's work, with all that a worker needs to do it."""

    study: Path
    recipe: Path
    recipe_sha256: str
    settings: dict[str, Any]
    data: Path
    fingerprint: str
    folder: Path  # of the result; named by everything that decides it

    @property
    def log(self) -> Path:
        return self.study / "logs" / ("-".join(self.folder.relative_to(self.study).parts) + ".log")

    def work(self, recipe: Recipe, device: str) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Tuning(Task):
    """The task of running a model's search on one dataset."""

    space: Space
    trials: int

    def work(self, recipe: Recipe, device: str) -> None:
        search = Search(recipe, self.settings, self.space)
        best_trial(tune(search, self.data, self.folder, self.trials, device, self.study / "encoders"))  # or fail


@dataclass(frozen=True)
class Training(Task):
    """The task of training and testing one run."""

    seed: int
    refit: bool

    def work(self, recipe: Recipe, device: str) -> None:
        settings = recipe.settings(**self.settings)
        cache_root = self.study / "encoders"
        # A worker can be lost between finishing a run and saying so.
        train_run(recipe, settings, self.data, self.folder, self.seed, device, self.refit, cache_root, reuse=True)


def perform(task: Task, device: str, threads: int) -> str | None:
    """Run a task in this process, logging to its file. Returns the error message if it failed, or else None."""
    for path in (task.study, task.data, task.recipe):
        if not path.exists():
            return f"The worker cannot see {path}. Every machine needs it at that path, on shared storage."
    use_threads(threads)
    task.log.parent.mkdir(exist_ok=True)
    with _logged_to(task.log):
        try:
            recipe = Recipe.load(str(task.recipe))
            if recipe.sha256 != task.recipe_sha256:
                raise CdrecError(f"{task.recipe} is not the recipe that the study started with.")
            if read_json(task.data / MANIFEST).get("fingerprint") != task.fingerprint:
                raise CdrecError(f"{task.data} is not the dataset that the study started with.")
            task.work(recipe, device)
        except Exception as error:  # one run must not end the study
            return reported(error)
    return None


@contextmanager
def _logged_to(file: Path) -> Iterator[None]:
    """Write cdrec's log, and whatever a user's recipe prints, to the file."""
    library = logging.getLogger("cdrec")
    library.setLevel(logging.INFO)
    with file.open("a", buffering=1, encoding="utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        library.addHandler(handler := logging.StreamHandler(log))
        try:
            yield
        finally:
            library.removeHandler(handler)
