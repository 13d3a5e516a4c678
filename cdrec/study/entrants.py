"""Sort runs into the models that a report compares. Runs that differ only in seed are one model."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdrec.runs.stored import Run


@dataclass(frozen=True, eq=False)
class Entrant:
    name: str
    runs: list[Run]  # one a seed

    @property
    def config(self) -> dict[str, Any]:
        return self.runs[0].config

    def ranks_like(self, other: "Entrant") -> bool:
        ours, theirs = (sorted(entrant.runs, key=lambda run: run.config["seed"]) for entrant in (self, other))
        return len(ours) == len(theirs) and all(
            a.test.ranks.equals(b.test.ranks) for a, b in zip(ours, theirs, strict=True)
        )


def group_runs(runs: Sequence[Run]) -> list[Entrant]:
    groups: dict[tuple[str, int], list[Run]] = {}
    repeats: Counter[tuple[str, int]] = Counter()
    for run in runs:
        # A repeat of a seed is no evidence about seed noise, so it starts a model of its own.
        variant = json.dumps([run.config["model"], _choices(run)], sort_keys=True)
        groups.setdefault((variant, repeats[variant, run.config["seed"]]), []).append(run)
        repeats[variant, run.config["seed"]] += 1
    # With one model only, what is left to compare is its seeds.
    members = list(groups.values()) if len(groups) > 1 else [[run] for run in runs]
    names = [_name(group[0], [other[0] for other in members]) for group in members]
    folders = _short_paths([group[0].path for group in members])
    return [
        Entrant(name if names.count(name) == 1 else f"{name} ({folder})", group)
        for name, folder, group in zip(names, folders, members, strict=True)
    ]


def _choices(run: Run) -> dict[str, Any]:
    config = run.config
    recipe = "shipped" if config["recipe"]["shipped"] else config["recipe"]["sha256"][:8]
    choices = config["settings"] | {"refit": config["refit"], "recipe": recipe}
    if choices.get("pretrained") and config["encoder"]:
        # A reused encoder is known by how it was made, not by its folder or its seed.
        choices["pretrained"] = hashlib.sha256(json.dumps(config["encoder"]["settings"]).encode()).hexdigest()[:8]
    return choices


def _name(run: Run, everyone: list[Run]) -> str:
    """The model, with the settings that tell it from its namesakes."""
    namesakes = [_choices(other) for other in everyone if other.config["model"] == run.config["model"]]
    differing = [
        f"{key}={value}" for key, value in _choices(run).items() if any(other.get(key) != value for other in namesakes)
    ]
    return run.config["model"] + (f" ({', '.join(differing)})" if differing else "")


def _short_paths(paths: list[Path]) -> list[str]:
    common = os.path.commonpath([path.resolve().parent for path in paths])
    return [path.resolve().relative_to(common).as_posix() for path in paths]
