"""The systems that a report compares. Runs that differ only in seed are one system."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from cdrec.comparison.records import ModelSummary, TrainedSummary
from cdrec.data.history import Domain
from cdrec.runs.stored import Run
from cdrec.storage import digest

_EXPOSURE_CUTOFF = 10


@dataclass(frozen=True, eq=False)
class System:
    """A model in a comparison, known by its users' scores."""

    name: str

    @property
    def paths(self) -> list[Path]:
        raise NotImplementedError

    @property
    def domains(self) -> list[Domain]:
        raise NotImplementedError

    @property
    def deterministic(self) -> bool:
        return False

    def per_user(self, domain: Domain, metrics: list[str], negatives: int | None) -> dict[str, pd.DataFrame]:
        """A users x seeds table for each metric."""
        raise NotImplementedError

    def cold_users(self, domain: Domain) -> pd.Index | None:
        """The ids of the domain's cold users, or None if they are not known."""
        return None

    def describe(self) -> ModelSummary:
        """The system's entry in a report's list of models."""
        raise NotImplementedError


def by_metric(per_seed: list[pd.DataFrame], metrics: list[str]) -> dict[str, pd.DataFrame]:
    """Regroup a users x metrics table for each seed into a users x seeds table for each metric."""
    return {metric: pd.concat([table[metric] for table in per_seed], axis=1) for metric in metrics}


@dataclass(frozen=True, eq=False)
class TrainedSystem(System):
    """A model that cdrec trained, with a run for each seed."""

    runs: list[Run]  # one a seed

    @property
    def paths(self) -> list[Path]:
        return [run.path for run in self.runs]

    @property
    def domains(self) -> list[Domain]:
        return self.runs[0].test.domains

    @property
    def deterministic(self) -> bool:
        return self.runs[0].config["deterministic"]

    def per_user(
        self, domain: Domain, metrics: list[str], negatives: int | None, group: str = "all"
    ) -> dict[str, pd.DataFrame]:
        return by_metric([run.test.per_user(domain, group, metrics, negatives) for run in self.runs], metrics)

    def cold_users(self, domain: Domain) -> pd.Index:
        return pd.Index(self.runs[0].test.cases(domain, "cold")["user"])

    def ranks_like(self, other: TrainedSystem) -> bool:
        """Whether both systems gave every test case the same rank, seed by seed."""
        ours, theirs = (sorted(system.runs, key=lambda run: run.config["seed"]) for system in (self, other))
        return len(ours) == len(theirs) and all(
            a.test.ranks.equals(b.test.ranks) for a, b in zip(ours, theirs, strict=True)
        )

    def describe(self) -> TrainedSummary:
        runs = self.runs
        config = runs[0].config
        metrics = [run.metrics for run in runs]
        exposures = [run.test.exposure_at("target", _EXPOSURE_CUTOFF) for run in runs]
        last_stages = [next(reversed(each["stages"].values()), None) for each in metrics]
        return {
            "model": self.name,
            "recipe": config["model"],
            "settings": config["settings"],
            "labels": config["labels"] + ["refit"] * config["refit"],
            "deterministic": self.deterministic,
            "seeds": [run.config["seed"] for run in runs],
            "encoder_seeds": [run.config["encoder"]["seed"] for run in runs if run.config["encoder"]],
            "versions": sorted({run.config["versions"]["cdrec"] for run in runs}),
            "runs": [str(run.path) for run in runs],
            "exposure": {key: fmean(each[key] for each in exposures) for key in exposures[0]},
            "parameters": {
                "tuned": fmean(each["parameters"]["tuned"] for each in metrics),
                "total": fmean(each["parameters"]["total"] for each in metrics),
            },
            "last_stage_seconds": fmean(stage["seconds"] if stage else 0 for stage in last_stages),
            "seconds_per_epoch": fmean(each["seconds_per_epoch"] for each in metrics),
            "epochs": fmean(each["epochs"] for each in metrics),
            "best_epoch": fmean(each["best_epoch"] for each in metrics),
            "seconds": fmean(each["seconds"] for each in metrics),
        }


def group_runs(runs: Sequence[Run], alone: bool) -> list[TrainedSystem]:
    """Group the runs that differ only in seed into systems.

    `alone` says that there are no other systems. The seeds of a single model are then compared with each other.
    """
    groups: dict[tuple[str, int], list[Run]] = {}
    repeats: Counter[tuple[str, int]] = Counter()
    for run in runs:
        # A repeat of a seed is no evidence about seed noise, so it starts a model of its own.
        variant = json.dumps([run.config["model"], _choices(run)], sort_keys=True)
        groups.setdefault((variant, repeats[variant, run.config["seed"]]), []).append(run)
        repeats[variant, run.config["seed"]] += 1
    members = list(groups.values()) if len(groups) > 1 or not alone else [[run] for run in runs]
    names = [_name(group[0], [other[0] for other in members]) for group in members]
    folders = _short_paths([group[0].path for group in members])
    return [
        TrainedSystem(name if names.count(name) == 1 else f"{name} ({folder})", group)
        for name, folder, group in zip(names, folders, members, strict=True)
    ]


class SourcePair(NamedTuple):
    """Two systems that differ only in the sources that they read."""

    more: TrainedSystem
    fewer: TrainedSystem
    source: str  # the names of those that the second lacks


def source_pairs(systems: Sequence[TrainedSystem]) -> list[SourcePair]:

    def read(system: TrainedSystem) -> list[str]:
        return system.runs[0].config["source_use"]["read"]

    def rest(system: TrainedSystem) -> list[object]:
        config = system.runs[0].config
        ignored = {"sources", *config["source_use"]["settings"]}
        return [config["model"], {key: value for key, value in _choices(system.runs[0]).items() if key not in ignored}]

    return [
        SourcePair(more, fewer, ", ".join(name for name in read(more) if name not in read(fewer)))
        for more, fewer in permutations(systems, 2)
        if set(read(more)) > set(read(fewer)) and rest(more) == rest(fewer)
    ]


def _choices(run: Run) -> dict[str, Any]:
    """The settings and code that tell one variant of a model from another."""
    config = run.config
    recipe = "shipped" if config["recipe"]["shipped"] else config["recipe"]["sha256"][:8]
    sources = "all" if config["sources"] is None else "+".join(config["sources"]) or "none"
    choices = config["settings"] | {"refit": config["refit"], "recipe": recipe, "sources": sources}
    choices["updated"] = "update" in config
    if choices.get("pretrained") and config["encoder"]:
        # A reused encoder is known by how it was made, not by its folder or its seed.
        choices["pretrained"] = digest(config["encoder"]["settings"])
    return choices


def _name(run: Run, all_runs: list[Run]) -> str:
    """The model's name, with the settings in which it differs from other runs of its recipe."""
    same_recipe = [_choices(other) for other in all_runs if other.config["model"] == run.config["model"]]
    differing = [
        f"{key}={value}"
        for key, value in _choices(run).items()
        if any(other.get(key) != value for other in same_recipe)
    ]
    return run.config["model"] + (f" ({', '.join(differing)})" if differing else "")


def _short_paths(paths: list[Path]) -> list[str]:
    common = os.path.commonpath([path.resolve().parent for path in paths] or [Path()])
    return [path.resolve().relative_to(common).as_posix() for path in paths]
