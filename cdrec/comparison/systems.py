"""Sort runs into the models that a report compares. Runs that differ only in seed are one model."""

import json
import os
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cdrec.comparison.records import Row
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
        """None if it cannot tell."""
        return None

    def describe(self) -> Row:
        raise NotImplementedError


def by_metric(per_seed: list[pd.DataFrame], metrics: list[str]) -> dict[str, pd.DataFrame]:
    return {metric: pd.concat([table[metric] for table in per_seed], axis=1) for metric in metrics}


@dataclass(frozen=True, eq=False)
class TrainedSystem(System):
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

    def per_user(self, domain: Domain, metrics: list[str], negatives: int | None) -> dict[str, pd.DataFrame]:
        return by_metric([run.test.per_user(domain, "all", metrics, negatives) for run in self.runs], metrics)

    def cold_users(self, domain: Domain) -> pd.Index:
        return pd.Index(self.runs[0].test.cases(domain, "cold")["user"])

    def ranks_like(self, other: TrainedSystem) -> bool:
        ours, theirs = (sorted(system.runs, key=lambda run: run.config["seed"]) for system in (self, other))
        return len(ours) == len(theirs) and all(
            a.test.ranks.equals(b.test.ranks) for a, b in zip(ours, theirs, strict=True)
        )

    def describe(self) -> Row:
        runs = self.runs
        config = self.runs[0].config

        def mean(values: list[dict[str, Any]], *keys: str) -> Row:
            return {key: statistics.fmean(value[key] for value in values) for key in keys}

        exposures = [run.test.exposure_at("target", _EXPOSURE_CUTOFF) for run in runs]
        last_stages = [next(reversed(run.metrics["stages"].values()), {"seconds": 0}) for run in runs]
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
            "exposure": mean(exposures, *exposures[0]),
            "parameters": mean([run.metrics["parameters"] for run in runs], "tuned", "total"),
            "last_stage_seconds": mean(last_stages, "seconds")["seconds"],
        } | mean([run.metrics for run in runs], "seconds_per_epoch", "epochs", "best_epoch", "seconds")


def group_runs(runs: Sequence[Run], alone: bool) -> list[TrainedSystem]:
    groups: dict[tuple[str, int], list[Run]] = {}
    repeats: Counter[tuple[str, int]] = Counter()
    for run in runs:
        # A repeat of a seed is no evidence about seed noise, so it starts a model of its own.
        variant = json.dumps([run.config["model"], _choices(run)], sort_keys=True)
        groups.setdefault((variant, repeats[variant, run.config["seed"]]), []).append(run)
        repeats[variant, run.config["seed"]] += 1
    # With one model `alone`, what is left to compare is its seeds.
    members = list(groups.values()) if len(groups) > 1 or not alone else [[run] for run in runs]
    names = [_name(group[0], [other[0] for other in members]) for group in members]
    folders = _short_paths([group[0].path for group in members])
    return [
        TrainedSystem(name if names.count(name) == 1 else f"{name} ({folder})", group)
        for name, folder, group in zip(names, folders, members, strict=True)
    ]


def _choices(run: Run) -> dict[str, Any]:
    config = run.config
    recipe = "shipped" if config["recipe"]["shipped"] else config["recipe"]["sha256"][:8]
    choices = config["settings"] | {"refit": config["refit"], "recipe": recipe}
    if choices.get("pretrained") and config["encoder"]:
        # A reused encoder is known by how it was made, not by its folder or its seed.
        choices["pretrained"] = digest(config["encoder"]["settings"])
    return choices


def _name(run: Run, everyone: list[Run]) -> str:
    """The model, with the settings that tell it from its namesakes."""
    namesakes = [_choices(other) for other in everyone if other.config["model"] == run.config["model"]]
    differing = [
        f"{key}={value}" for key, value in _choices(run).items() if any(other.get(key) != value for other in namesakes)
    ]
    return run.config["model"] + (f" ({', '.join(differing)})" if differing else "")


def _short_paths(paths: list[Path]) -> list[str]:
    common = os.path.commonpath([path.resolve().parent for path in paths] or [Path()])
    return [path.resolve().relative_to(common).as_posix() for path in paths]
