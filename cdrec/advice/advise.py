"""`advise`: try the sources and the models, decide, and leave the chosen model ready."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cdrec.advice.decision import Decision, best_on_validation, decide
from cdrec.advice.document import write_advice
from cdrec.advice.trials import Trials
from cdrec.data.dataset import Dataset
from cdrec.data.prepare.job import PrepareJob
from cdrec.data.readers.segments import read_segments
from cdrec.errors import CdrecError
from cdrec.evaluation.results import segment_groups
from cdrec.folders import replaced_folder, require_workable, working_folder
from cdrec.progress import progress
from cdrec.report.render import PARTS
from cdrec.spelling import flag_of
from cdrec.training.device import choose_device
from cdrec.workers.executors import Workers

MOST_SEEDS = 3


def advise_on(
    data: Path | None,
    options: Mapping[str, Any],
    out: Path,
    minutes: float,
    workers: Workers,
    seeds: int = MOST_SEEDS,
    on_prepared: Callable[[Dataset], None] | None = None,
) -> Decision:
    """Advise on a dataset's folder, or on what `prepare` makes of the options. The same call resumes in `out`."""
    started = time.monotonic()
    if isinstance(minutes, bool) or not isinstance(minutes, int | float) or not 0 < minutes < math.inf:
        raise CdrecError(f"minutes must be a number above 0, not {minutes!r}.")
    choose_device(workers.device_here)
    require_workable(out, "advice")
    given = {name: value for name, value in options.items() if value is not None}
    if data and (others := given.keys() - {"segments", "encoding"}):
        raise CdrecError(
            f"A prepared dataset cannot be changed by {flag_of(min(others))}. Give its files in its place."
        )
    if not (data or given):
        raise CdrecError("Give --data, or --target and any --source.")
    dataset = Dataset.load(data) if data else PrepareJob.resolve(given).run()
    table = dataset.segments
    if data and "segments" in given:
        table = read_segments(given["segments"], dataset.user_ids, given.get("encoding"))
    if on_prepared and not data:
        on_prepared(dataset)
    with (
        working_folder(out, "advice"),
        workers.start_if_asked() as executor,
        progress("Advising", 60 * minutes) as show,
    ):
        folder = data or _stored(dataset, out)
        trials = Trials(dataset, folder, out, workers.device_here, 60 * minutes, started, show, executor)
        trials.run(seeds)
        trials.train_final(best_on_validation(trials))
        show(min(trials.spent, trials.seconds), "writing the report")
        decision = decide(trials, segment_groups(table))
        with replaced_folder(out, outdated=PARTS) as scratch:
            write_advice(decision, scratch)
    return decision


def _stored(dataset: Dataset, out: Path) -> Path:
    folder = out / "data"
    if not folder.exists():
        dataset.save(folder)
    elif Dataset.load(folder).fingerprint != dataset.fingerprint:
        raise CdrecError(f"{out} holds advice on other data. Choose another --out.")
    return folder
