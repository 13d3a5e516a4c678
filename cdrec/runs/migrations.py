"""What a run of format 1 meant, in today's terms."""

import tomllib
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdrec.data.dataset import Dataset
from cdrec.data.manifest import MANIFEST
from cdrec.data.split import BEFORE_TEST, Split, Splits
from cdrec.runs.recipe import Recipe
from cdrec.runs.records import DATA, RunConfig

if TYPE_CHECKING:
    from cdrec.models.base import Model
    from cdrec.training.weights import Weights

# Format 1 computed these anew at each load, or a part of them.
_UNSTORED_STAGES = ("similarity", "cooccurrence", "factors")
_SIGNALS = ("neighbours", "activity", "companions", "links", "transitions", "pace", "trend", "next_item")
_SOURCE_SWITCHES = ("use_source", "pretrain", "source_weight")
_PRETRAINING = ("pretrained", "pretrain_epochs", "pretrain_lr", "pretrain_loss")
# The settings that format 1 lacked, with the values that do what it did.
_ADDED_SETTINGS: dict[str, dict[str, Any]] = {
    "bitgcf": {"use_source": True},
    "c2dsr": {"tied_output": False},
    "fusion": {"prune": False, "use_content": False},
    "mifn": {"use_links": None},
    "pgprec": {
        "use_links": None,
        "pretrain_l2": None,
        "new_user_prompts": 0,
        "value_lr_factor": 1,
        "soft_lr_factor": 1,
    },
    "sasrec": {"tied_output": True},
    "walk": {"prune": False},
}
# Under these, a study's work of format 1 still counts, unless a default has changed since.
_UNNAMED = {"walk": {"prune": None}} | {name: _ADDED_SETTINGS[name] for name in ("bitgcf", "c2dsr", "sasrec")}
_SPLITS_WITHOUT_TIME = ("random", "cold-user")


def current_config(config: dict[str, Any]) -> dict[str, Any]:
    if config["format_version"] > 1:
        return config
    switches = [value for name, value in config["settings"].items() if name in _SOURCE_SWITCHES]
    use = {"read": ["source"] if any(switches or [True]) else [], "settings": [*_SOURCE_SWITCHES, *_PRETRAINING]}
    return config | {"dataset": {"possible_copies_kept": 0} | config["dataset"], "sources": None, "source_use": use}


def dataset_folders(run: Path, config: RunConfig) -> list[Path]:
    """Where the run's dataset may be. Format 1 kept no copy, and names the folder that it was trained from."""
    if config["format_version"] > 1:
        return [run / DATA]
    stored = config["dataset"]
    places = [(run / stored.get("relative_path", stored["path"])).resolve(), Path(stored["path"])]
    return [place for place in dict.fromkeys(places) if (place / MANIFEST).exists()]


def has_probe(config: RunConfig) -> bool:
    return config["format_version"] > 1


def settings_of(config: RunConfig, known: set[str]) -> dict[str, Any]:
    """The run's settings.

    In format 1, PGPRec and MIFN used links under every split, no walk was pruned, and fusion read no content.
    """
    settings = config["settings"]
    if config["format_version"] > 1:
        return settings
    added = dict(_ADDED_SETTINGS.get(config["model"], {}))
    if "pretrain_l2" in added:  # one penalty served both stages
        added["pretrain_l2"] = settings["l2"]
    if "item links" in config["labels"] and config["dataset"]["split"] not in _SPLITS_WITHOUT_TIME:
        added["use_links"] = True
    return {name: value for name, value in added.items() if name in known} | settings


def stages_of(config: RunConfig, weights: dict[str, Weights]) -> tuple[dict[str, Weights], tuple[str, ...]]:
    """The run's stages, and the names of those that it may lack in part."""
    if config["format_version"] > 1:
        return weights, ()
    from cdrec.models.fusion.retriever import signal_places

    return {"signals": signal_places(_SIGNALS)} | weights, _UNSTORED_STAGES


def splits_read(config: RunConfig, model: Model, dataset: Dataset, learnt: Splits) -> Splits:
    """The events that the run's model read for a test case. In format 1, that differed from model to model."""
    if config["final"]:
        return learnt
    kind = type(model).__name__
    if config["format_version"] > 1 or kind in ("Walk", "Fusion"):
        return dataset.protocol.readable(Split.TEST, learnt, dataset.has_times)
    if kind in ("IALS", "UniCDR", "CDMF", "CoNet") or (kind == "ItemKNN" and not dataset.protocol.predicts_next_event):
        return learnt
    return BEFORE_TEST


def as_released(recipe: Recipe) -> Recipe | None:
    """A shipped recipe under the identity that it had in format 1, so that work finished then is still found."""
    hashes = tomllib.loads(files("cdrec.runs").joinpath("released_recipes.toml").read_text(encoding="utf-8"))
    if recipe.name not in hashes or not recipe.is_shipped:
        return None
    return replace(recipe, sha256=hashes[recipe.name], unnamed=_UNNAMED.get(recipe.name, {}))


def released_jobs(recipe: Recipe, job: dict[str, Any]) -> list[dict[str, Any]]:
    """A job as format 1 wrote it, without the settings that it lacked. Nothing if one of those is chosen.

    Nor for PGPRec, whose added settings' defaults are not what it did then.
    """
    released = as_released(recipe)
    defaults = asdict(recipe.settings())
    added = _ADDED_SETTINGS.get(recipe.name, {})
    if released is None or recipe.name == "pgprec" or any(job[name] != defaults[name] for name in added):
        return []
    return [{name: value for name, value in job.items() if name not in added} | {"recipe": released.sha256}]
