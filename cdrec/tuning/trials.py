"""A search's space, and one trial in it, drawn by Optuna. Only training and validation rows are read."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from cdrec.data.dataset import Dataset
from cdrec.errors import CdrecError, DeviceError, OutOfMemoryError, WriteError, reported
from cdrec.runs.execute import validation_score
from cdrec.runs.recipe import Recipe
from cdrec.training.device import choose_device
from cdrec.training.search import Range, Space
from cdrec.tuning.spaces import is_integer, setting_of, typed_settings

RANDOM_TRIALS = 5  # before TPE has enough to learn from
_UNPRUNED_TRIALS = 3
_UNPRUNED_EPOCHS = 15
_REDRAWS = 100
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
type State = Literal["complete", "pruned", "failed"]


class Trial(TypedDict):
    """One tried point of a search space and its validation score, as tuning.json stores it."""

    number: int
    settings: dict[str, Any]  # the searched ones
    state: State
    score: float | None  # None if it failed
    error: str | None
    seconds: float
    curve: list[float]  # the best score so far, at each validation
    lacked_memory: NotRequired[bool]  # so it failed, and a resumed search tries it again


class SearchIdentity(TypedDict):
    """All that decides a search's trials. Their number is not part of it, so a search can be extended."""

    model: str
    dataset: str  # its fingerprint
    seed: int
    fixed: dict[str, Any]
    space: dict[str, Any]


@dataclass(frozen=True)
class Search:
    """A hyperparameter search: a recipe, its fixed settings and the space of the others."""

    recipe: Recipe
    fixed: dict[str, Any]
    space: Space
    seed: int = 0

    def identity(self, fingerprint: str) -> SearchIdentity:
        base = {name: value for name, value in self.recipe.identity(self.fixed).items() if name not in self.space}
        space = {name: asdict(each) if isinstance(each, Range) else each for name, each in self.space.items()}
        return {"model": self.recipe.name, "dataset": fingerprint, "seed": self.seed, "fixed": base, "space": space}

    def distributions(self) -> dict[str, BaseDistribution]:
        """The search space as Optuna's distributions.

        Optuna sees a choice by its place in the list, so that a choice can be any value.
        """
        found: dict[str, BaseDistribution] = {}
        for name, values in self.space.items():
            if not isinstance(values, Range):
                found[name] = CategoricalDistribution(range(len(values)))
            elif is_integer(setting_of(self.recipe, name)):
                found[name] = IntDistribution(int(values.low), int(values.high), values.log)
            else:
                found[name] = FloatDistribution(values.low, values.high, values.log)
        return found

    def to_optuna(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Settings as Optuna's parameters, without the values that lie outside the space."""
        point = {}
        for name, values in self.space.items():
            if isinstance(values, Range) and settings[name] is not None and values.low <= settings[name] <= values.high:
                point[name] = settings[name]
            elif not isinstance(values, Range) and settings[name] in values:
                point[name] = values.index(settings[name])
        return point

    def from_optuna(self, point: dict[str, Any]) -> dict[str, Any]:
        """Optuna's parameters as settings.

        Numbers keep three digits, so that a setting can be typed and quoted.
        """
        settings = {}
        for name, values in self.space.items():
            value = point[name]
            if isinstance(values, Range):
                settings[name] = min(max(type(value)(float(f"{value:.3g}")), values.low), values.high)
            else:
                settings[name] = values[value]
        return settings

    def best(self, trials: list[Trial]) -> dict[str, Any]:
        """The fixed settings, and those of the best trial."""
        return self.fixed | typed_settings(self.recipe, best_trial(trials)["settings"])


def best_trial(trials: list[Trial]) -> Trial:
    """The complete trial with the highest validation score."""
    if not (complete := [trial for trial in trials if trial["state"] == "complete"]):
        raise CdrecError(f"Every trial failed. The last one said: {trials[-1]['error']}")
    return max(complete, key=lambda trial: trial["score"] or 0)


def _ask(search: Search, earlier: list[Trial], running: list[dict[str, Any]]) -> tuple[optuna.Trial, dict[str, Any]]:
    """Draw the next trial and its settings, given the earlier trials and the settings of those that run beside it.

    Optuna's study is rebuilt from the stored trials each time, so that it needs no database.
    """
    distributions = search.distributions()
    tried = [typed_settings(search.recipe, trial["settings"]) for trial in earlier]
    for redraw in range(_REDRAWS):  # a repeated setting would waste a trial
        seed = int(np.random.default_rng([search.seed, len(earlier) + len(running), redraw]).integers(2**32))
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.RandomSampler(seed)
            if redraw
            else optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed),
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _warmup_epochs(earlier), n_min_trials=2),
        )
        longest = max((len(trial["curve"]) for trial in earlier), default=0)
        study.add_trials(
            optuna.trial.create_trial(
                state=_STATES[trial["state"]],
                value=trial["score"],
                params=search.to_optuna(settings),
                distributions=distributions,
                intermediate_values=_curve(trial, longest),
            )
            for trial, settings in zip(earlier, tried, strict=True)
        )
        if not (earlier or running):
            study.enqueue_trial(search.to_optuna(asdict(search.recipe.settings(**search.fixed))))
        asked = study.ask(distributions)
        if (settings := search.from_optuna(asked.params)) not in tried + running:
            break
    return asked, settings


def _warmup_epochs(earlier: list[Trial]) -> int:
    """The epochs that a trial runs before it can be pruned.

    Pruning favours quick starters, so a trial gets as many epochs as the best one so far needed.
    """
    complete = [trial for trial in earlier if trial["state"] == "complete" and trial["curve"]]
    return max(_UNPRUNED_EPOCHS, int(np.argmax(best_trial(complete)["curve"])) + 1 if complete else 0)


def _curve(trial: Trial, longest: int) -> dict[int, float]:
    """A trial's validation scores by epoch, for the pruner.

    A trial that stopped early keeps its best score for the later epochs of others.
    """
    curve = trial["curve"]
    return dict(enumerate(curve + curve[-1:] * (longest - len(curve)) * (trial["state"] == "complete"), 1))


def run_trial(
    search: Search, earlier: list[Trial], place: int, dataset: Dataset, device: str, cache_root: Path
) -> Trial:
    """Draw and run the trial at this place of the search. Those between it and the `earlier` ones run elsewhere."""
    started = time.perf_counter()
    torch_device = choose_device(device)
    recipe = search.recipe
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    running: list[dict[str, Any]] = []
    for _ in range(len(earlier), place):
        running.append(_ask(search, earlier, running)[1])
    asked, settings = _ask(search, earlier, running)
    curve: list[float] = []

    def report_or_prune(best_score: float) -> None:
        curve.append(best_score)
        asked.report(best_score, len(curve))
        if asked.should_prune():
            raise optuna.TrialPruned

    state: State
    score: float | None = None
    message: str | None = None
    lacked_memory = False
    try:
        chosen = recipe.settings(**search.fixed, **settings)
        score = validation_score(recipe, chosen, dataset, search.seed, torch_device, cache_root, report_or_prune)
        state = "complete"
    except optuna.TrialPruned:
        state = "pruned"
        score = curve[-1]
    except WriteError, DeviceError, OSError:
        raise  # a full disk or a failing GPU says nothing about a setting
    except Exception as error:  # a setting that diverges or fills the memory must not end the search
        state = "failed"
        message = reported(error)
        lacked_memory = isinstance(error, OutOfMemoryError)
    return {
        "number": place + 1,
        "settings": settings,
        "state": state,
        "score": score,
        "error": message,
        "seconds": time.perf_counter() - started,
        "curve": curve,
        "lacked_memory": lacked_memory,
    }
