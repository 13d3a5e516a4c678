"""Run a search's trials, here or on workers, and store them."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

from cdrec.data.dataset import Dataset
from cdrec.errors import CdrecError
from cdrec.folders import working_folder
from cdrec.runs.recipe import Recipe
from cdrec.storage import checked, digest, read_manifest, reading, replace_json
from cdrec.training.search import Space
from cdrec.training.stage import STOPPING_METRIC
from cdrec.tuning.trials import RANDOM_TRIALS, Search, SearchIdentity, Trial, best_trial, run_trial
from cdrec.workers.executors import Executor, Workers, outcome_of
from cdrec.workers.tasks import Task

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
FILE = "tuning.json"


@dataclass(frozen=True)
class _TrialTask(Task):
    space: Space
    seed: int
    earlier: list[Trial]
    place: int

    def work(self, recipe: Recipe, device: str) -> Trial:
        search = Search(recipe, self.settings, self.space, self.seed)
        return run_trial(search, self.earlier, self.place, Dataset.load(self.data), device, self.cache_root)


def stored_trials(folder: Path, identity: SearchIdentity) -> list[Trial]:
    """The trials that a folder holds of this search. A folder of another search is refused."""
    if not (folder / FILE).exists():
        return []
    record = read_manifest(folder / FILE, "tuning", FORMAT_VERSION)
    if differing := [key for key, value in identity.items() if digest(record.get(key)) != digest(value)]:
        raise CdrecError(f"{folder} holds another search: its {', '.join(differing)} differs. Choose another --out.")
    with reading(folder / FILE):
        return checked(list[Trial], record["trials"])


def tune(
    search: Search, data: Path, out: Path, count: int, device: str, cache_root: Path, executor: Executor | None = None
) -> list[Trial]:
    """Run a search until it has `count` trials, and return those.

    Each is stored when it ends, and a restart goes on as an unbroken search would. It also repeats the trials
    that ran out of memory. An executor runs them in rounds, each drawn from the results of the rounds before.
    """
    dataset = Dataset.load(data)
    identity = search.identity(dataset.fingerprint)
    trials = stored_trials(out, identity)
    if all(trial["state"] == "failed" for trial in trials):
        trials = []  # the cause may have been mended
    out.mkdir(parents=True, exist_ok=True)

    def run_round(earlier: list[Trial], places: list[int]) -> Iterator[Trial]:
        if executor is None:
            return (run_trial(search, earlier, place, dataset, device, cache_root) for place in places)
        root = out.resolve()
        given = root, search.recipe.path.resolve(), search.recipe.sha256, search.fixed, data.resolve()
        tasks = [
            _TrialTask(
                *given, dataset.fingerprint, root / f"trial-{place + 1}", search.space, search.seed, earlier, place
            )
            for place in places
        ]
        return _trials_from(executor, tasks)

    for whole_round in batched(range(count), executor.slots if executor else 1, strict=False):
        places = [place for place in whole_round if place >= len(trials) or trials[place].get("lacked_memory")]
        for last in run_round(trials[: whole_round[0]], places):
            trials[last["number"] - 1 : last["number"]] = [last]
            outcome = last["error"] or f"validation {STOPPING_METRIC} {last['score']:.4f}"
            logger.info(f"Trial {last['number']} of {count}, {last['state']}: {outcome}")
            record = {"format_version": FORMAT_VERSION, "metric": STOPPING_METRIC, **identity, "trials": trials}
            with contextlib.suppress(CdrecError):
                record["best"] = best_trial(trials)
            replace_json(out / FILE, record)
    return trials[:count]


def _trials_from(executor: Executor, tasks: list[_TrialTask]) -> Iterator[Trial]:
    """A fault of a worker is none of the trial's settings, so it stops the search and uses up no trial."""
    for task, future in [(task, executor.submit(task)) for task in tasks]:
        trial, error = outcome_of(future)
        if error:
            raise CdrecError(f"Trial {task.place + 1} could not be run: {error} The same command resumes.")
        yield trial


def tune_in(out: Path, search: Search, data: Path, count: int, workers: Workers) -> list[Trial]:
    """Run a search in a folder of its own."""
    if not search.space:
        raise CdrecError(f"{search.recipe.name} has no setting left to search. Give one with --search.")
    if workers.ray and not workers.count:  # with all trials at once, TPE would have none to learn from
        workers = replace(workers, count=RANDOM_TRIALS)
    with working_folder(out, "tuning"), workers.start_if_asked() as executor:
        return tune(search, data, out, count, workers.device, out / "encoders", executor)
