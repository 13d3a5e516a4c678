"""The pieces of work that are handed to a worker, in this or another machine's process."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cdrec.data.manifest import MANIFEST
from cdrec.errors import CdrecError, reported
from cdrec.graph.backend import chosen_library, use_threads, using_kernel
from cdrec.runs.execute import train_run
from cdrec.runs.recipe import Recipe
from cdrec.runs.stored import Run
from cdrec.storage import read_json


@dataclass(frozen=True)
class Task:
    """A unit of work, with all that a worker needs to do it."""

    root: Path  # the folder of the study, search or advice
    recipe: Path
    recipe_sha256: str
    settings: dict[str, Any]
    data: Path
    fingerprint: str
    folder: Path  # of the result, below the root
    kernel: str = field(default_factory=chosen_library.get, kw_only=True)  # that of the process which made the task

    @property
    def log(self) -> Path:
        return self.root / "logs" / ("-".join(self.folder.relative_to(self.root).parts) + ".log")

    @property
    def cache_root(self) -> Path:
        return self.root / "encoders"

    def work(self, recipe: Recipe, device: str) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Training(Task):
    """The task of training and testing one run or, given its `validated` run, of training it on every row."""

    seed: int
    refit: bool = False
    sources: tuple[str, ...] | None = None
    validated: Path | None = None

    def work(self, recipe: Recipe, device: str) -> None:
        train_run(
            recipe,
            recipe.settings(**self.settings),
            self.data,
            self.folder,
            self.seed,
            device,
            self.refit,
            self.cache_root,
            final=self.validated is not None,
            reuse=True,  # a worker can be lost between finishing a run and saying so
            sources=self.sources,
            validated=Run.load(self.validated) if self.validated else None,
        )


class Outcome(NamedTuple):
    value: Any = None
    error: CdrecError | None = None


def perform(task: Task, device: str, threads: int) -> Outcome:
    """Run a task in this process, logging to its file."""
    for path in (task.root, task.data, task.recipe):
        if not path.exists():
            message = f"The worker cannot see {path}. Every machine needs it at that path, on shared storage."
            return Outcome(error=CdrecError(message))
    use_threads(threads)
    task.log.parent.mkdir(exist_ok=True)
    with _logged_to(task.log), using_kernel(task.kernel):
        try:
            recipe = Recipe.load(str(task.recipe))
            if recipe.sha256 != task.recipe_sha256:
                raise CdrecError(f"{task.recipe} is not the recipe that the work started with.")
            if read_json(task.data / MANIFEST).get("fingerprint") != task.fingerprint:
                raise CdrecError(f"{task.data} is not the dataset that the work started with.")
            return Outcome(task.work(recipe, device))
        except Exception as error:  # one run must not end the others
            return Outcome(error=error if isinstance(error, CdrecError) else CdrecError(reported(error)))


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
