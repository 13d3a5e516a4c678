"""The demo: from synthetic raw files to a report, offline."""

import logging
from collections.abc import Callable
from pathlib import Path

from cdrec.advice.advise import advise_on
from cdrec.advice.decision import Decision
from cdrec.comparison.compare import compare_runs
from cdrec.comparison.records import Report
from cdrec.data.dataset import Dataset
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.settings import PrepareSettings
from cdrec.data.synthetic import World, write_metadata, write_reviews
from cdrec.folders import require_unused, working_folder
from cdrec.report.comparison import write_report
from cdrec.runs.execute import train_run
from cdrec.runs.recipe import Recipe
from cdrec.training.device import choose_device
from cdrec.workers.executors import Workers

logger = logging.getLogger(__name__)

_MINUTES = 2
_MODELS = ("lightgcn", "popularity", "cmf", "conet", "ppgn", "bitgcf", "sgl", "pgprec")  # the first is the reference


def run_demo(
    out: Path, device: str, epochs: int, on_data: Callable[[Dataset], None], on_advice: Callable[[Decision], None]
) -> Report:
    """Prepare synthetic data and advise on it, then train the papers' models and compare them.

    It resumes in its own folder, until the report is written.
    """
    choose_device(device)
    require_unused(out / "report")
    with working_folder(out, "demo"):
        logger.info("The data is synthetic, with planted cross-domain structure. It says nothing about real shoppers.")
        if not (out / "data").exists():
            _prepare(out / "raw").save(out / "data")
        on_data(Dataset.load(out / "data"))
        on_advice(advise_on(out / "data", {}, out / "advice", _MINUTES, Workers(device), seeds=1))
        runs = [out / "runs" / name for name in _MODELS]
        for run in runs:
            recipe = Recipe.load(run.name)
            train_run(recipe, recipe.settings(epochs=epochs), out / "data", run, device=device, reuse=True)
        report = compare_runs(runs, runs[0])
        write_report(report, out / "report")
    return report


def _prepare(raw: Path) -> Dataset:
    raw.mkdir(exist_ok=True)
    source = raw / "reviews_Synthetic_Source.json.gz"
    target = raw / "reviews_Synthetic_Target.json.gz"
    meta = raw / "meta_Synthetic_Target.json.gz"
    world = World()
    for events, path in zip(world.events(), (source, target), strict=True):
        write_reviews(events, path)
    write_metadata(world.links(), meta)
    # The planted tastes do not change with time, so the demo splits as the PGPRec paper does.
    return prepare(Inputs(source, target, meta=[meta]), PrepareSettings(split="random"), "Synthetic demo data")
