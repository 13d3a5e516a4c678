"""Take new events, users and items into a run, as a new run."""

import logging
import time
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import torch

from cdrec.data.audit import describe
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.data.prepare.additions import Added, Additions, add_to
from cdrec.data.split import EVERYTHING, Split, Splits
from cdrec.errors import CdrecError
from cdrec.evaluation.evaluator import evaluate, scorers_for
from cdrec.evaluation.ranking import Scorers
from cdrec.evaluation.results import STORED_NEGATIVES
from cdrec.folders import new_folder, require_unused
from cdrec.models.base import Model
from cdrec.models.renumbered import Renumbered
from cdrec.runs.environment import how_it_ran
from cdrec.runs.execute import accuracy, learnt_splits, new_trainer
from cdrec.runs.loading import LoadedRun, with_sources_of
from cdrec.runs.probe import PROBE, take_probe
from cdrec.runs.records import DATA, FIRST_DATA, FORMAT_VERSION, RunConfig, RunMetrics, TrainedOn, Update
from cdrec.runs.stored import Run
from cdrec.runs.updated_model import updated_model, with_update
from cdrec.storage import WEIGHTS, checked, digest, file_digest, read_json, write_json, write_table
from cdrec.training.device import torch_for
from cdrec.training.memory import memory_advice
from cdrec.training.weights import Weights, save_weights

logger = logging.getLogger(__name__)

_LABEL = "updated"


class _Updated(NamedTuple):
    model: Model
    weights: dict[str, Weights]
    trained_on: TrainedOn | None


@memory_advice()
def update_run(loaded: LoadedRun, additions: Additions, out: Path) -> Run:
    """Write the run with the additions to `out`. Nothing is trained, and the old run is only read."""
    started = time.perf_counter()
    old = loaded.run
    require_unused(out)
    if out.resolve().is_relative_to(old.path.resolve()):
        raise CdrecError(f"{out} lies inside the run that it updates. Choose another --out.")
    added = add_to(loaded.whole, additions)
    refit, final = _refit_and_final(old.config, added)
    learnt = learnt_splits(refit, final)
    dataset = with_sources_of(old.config, added.dataset)
    device = loaded.device
    with torch_for(dataset), new_folder(out) as folder:
        model, weights, trained_on = _update_model(loaded, added, dataset, learnt)
        scorers = Scorers(model, dataset.history()) if final else scorers_for(model, dataset, Split.TEST, learnt)
        test_started = time.perf_counter()
        test = None
        if not final:
            test = evaluate(scorers, dataset, Split.TEST, device, STORED_NEGATIVES, domains=old.test.domains)
        ended = time.perf_counter()
        write_table(folder / PROBE, take_probe(scorers, device))
        save_weights(weights, folder)
        taken_in, not_taken_in = _account(loaded, model, dataset, learnt)
        update = Update(trained_on=trained_on, given=added.counts, taken_in=taken_in, not_taken_in=not_taken_in)
        config = {
            **old.config,
            **how_it_ran(device),
            "format_version": FORMAT_VERSION,
            "refit": refit,
            "final": final,
            "recipe": {"shipped": loaded.recipe.is_shipped, "sha256": loaded.recipe.sha256},
            "settings": asdict(loaded.settings),
            "job": digest([old.config["job"], added.dataset.fingerprint, learnt], 64),
            "labels": sorted({*old.config["labels"], _LABEL}),
            "dataset": {"path": str(out.resolve() / DATA), **describe(added.dataset)},
            "weights": file_digest(folder / WEIGHTS),
            "update": update,
        }
        metrics = {key: value for key, value in old.metrics.items() if "test" not in key} | accuracy(test)
        metrics |= {"seconds": ended - started} | ({"test_seconds": ended - test_started} if test else {})
        Run(out, checked(RunConfig, config), checked(RunMetrics, metrics), test).write(folder)
        write_json(folder / "history.json", {"choices": {}} | read_json(old.path / "history.json"))
        added.dataset.save(folder / DATA)
        if trained_on and trained_on["fingerprint"] != added.dataset.fingerprint:
            loaded.trained.whole.save(folder / FIRST_DATA)
    for line in not_taken_in:
        logger.warning(f"Not taken in: {line}")
    return Run.load(out)


def _refit_and_final(config: RunConfig, added: Added) -> tuple[bool, bool]:
    """Whether the new run reads the validation rows, and whether it reads every row and so has no test."""
    if config["final"] or added.counts["new_events"] or added.counts["new_items"]:
        return False, True
    if not added.repeated <= set(learnt_splits(refit=True, final=False)):
        return False, True
    return config["refit"] or bool(added.repeated - {Split.TRAIN}), False


def _update_model(loaded: LoadedRun, added: Added, dataset: Dataset, learnt: Splits) -> _Updated:
    config = loaded.run.config
    recipe = loaded.recipe
    if added.dataset is loaded.whole and learnt == loaded.learnt:
        return _Updated(loaded.model, loaded.weights, config["update"]["trained_on"] if "update" in config else None)
    trainer = new_trainer(recipe.name, dataset, config["seed"], loaded.device, learnt, validates=False)
    if not (loaded.run.metrics["stages"] or recipe.update):  # nothing of it was trained, so it is built anew
        trainer.choices = _choices(loaded.weights)
        model = recipe.train(trainer, loaded.settings).to(loaded.device)
        return _Updated(model, trainer.weights, None)
    trained = loaded.trained
    model = updated_model(recipe, loaded.settings, trained, dataset, trainer)
    is_final = trained.learnt == EVERYTHING
    origin = TrainedOn(
        fingerprint=trained.whole.fingerprint, refit=Split.VALID in trained.learnt and not is_final, final=is_final
    )
    return _Updated(model, with_update(loaded.weights, trainer.weights), origin)


def _choices(weights: dict[str, Weights]) -> dict[str, dict[str, float]]:
    """The numbers that `Trainer.choose` stored."""
    return {
        name: {key: tensor.item() for key, tensor in stage.items()}
        for name, stage in weights.items()
        if all(tensor.dtype == torch.float64 and not tensor.dim() for tensor in stage.values())
    }


def _account(loaded: LoadedRun, model: Model, dataset: Dataset, learnt: Splits) -> tuple[list[str], list[str]]:
    """What the model has taken in since it was trained, and what it has not."""
    if not isinstance(model, Renumbered):
        return ["every event, user and item."], []
    old = model.old
    name = loaded.recipe.name
    read = DOMAINS if loaded.settings.uses_source else TARGET_ONLY
    history = dataset.history(*learnt)
    items = sum(int((old.items[domain] < 0).sum()) for domain in read)
    users = int((old.users < 0).sum())
    events = sum(len(history.every_event[domain]) - len(old.history.every_event[domain]) for domain in read)
    taken_in = ["what users have, which leaves their lists, and what is popular lately."]
    lacking = {f"new items. {name} has no vectors for them, and lists them only after training again.": items}
    if model.scores_strangers:
        taken_in.insert(0, "all users, and their events on the items that it knows.")
    else:
        lacking[f"new users. {name} has no vectors for them, so they get popular items."] = users
        lacking[f"events. {name}'s vectors learn from them only by training again."] = events
    return taken_in, [f"{count:,} {what}" for what, count in lacking.items() if count]
