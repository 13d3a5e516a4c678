"""The one training loop."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from cdrec.console import note, progress
from cdrec.errors import DivergenceError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.metrics import parse_metric, per_user
from cdrec.evaluation.ranking import leading_ranks
from cdrec.models.base import Model
from cdrec.training.averaging import WeightMean
from cdrec.training.checkpoint import copy_weights
from cdrec.training.memory import require_room
from cdrec.training.resumption import Bookmark, StageState
from cdrec.training.sampling import Sampler, default_batch_size
from cdrec.training.settings import TrainingSettings
from cdrec.training.stage import STOPPING_METRIC, Epoch, Stage
from cdrec.training.steps import Steps

# On small data ten epochs are too few steps: validation often dips for that long before it climbs.
_PATIENT_EPOCHS, _PATIENT_STEPS = 10, 300
StopOn = Sequence[Cases] | Literal["loss"]


def run_stage(
    model: Model,
    sampler: Sampler | None,
    settings: TrainingSettings,
    stop_on: StopOn | None,
    rng: np.random.Generator,
    device: torch.device,
    label: str,
    watch: Callable[[float], None] | None = None,
    bookmark: Bookmark | None = None,
) -> Stage:
    """Train until validation cases, or the loss, stop improving, and leave the best weights in the model.

    With nothing to stop on, train for exactly `settings.epochs`. `watch` gets the best score so far after each
    epoch, and may raise to end the run.
    """
    started = time.perf_counter()
    tuned: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
    size = settings.batch_size or default_batch_size(sampler)
    require_room(model, sampler, tuned, size, device, label)
    state = StageState(model, _optimizer(model, tuned, settings), rng, device, Stage(sum(map(Tensor.numel, tuned))), {})
    if bookmark:
        bookmark.restore(state)
    stage, started = state.stage, started - state.stage.seconds
    if stage.epochs:
        note(f"{label}: resuming after {stage.status()}")
    mean = WeightMean(tuned if getattr(settings, "average_weights", False) else [])
    cases = [part.of_first_users(settings.valid_users) for part in stop_on] if stop_on and stop_on != "loss" else None

    def merit(epoch: Epoch) -> float:
        """A loss never quite stops falling, so only its first three digits count."""
        return epoch.valid if epoch.valid is not None else -float(f"{epoch.loss:.3g}") if stop_on else epoch.epoch

    with progress(label, settings.epochs) as show:
        while not _has_ended(stage, settings):
            number, epoch_started = len(stage.epochs) + 1, time.perf_counter()
            loss, steps = _run_epoch(model, sampler, state.optimizer, mean, rng, size, device)
            seconds = time.perf_counter() - epoch_started
            if not math.isfinite(loss):
                raise DivergenceError(f"{label} diverged in epoch {number}: the loss is {loss}. Try a lower --lr.")
            with mean.in_place():
                stage.epochs.append(
                    Epoch(number, loss, validate(model, cases, device) if cases else None, steps, seconds)
                )
                stage.seconds = time.perf_counter() - started
                if number == 1 or merit(stage.epochs[-1]) > merit(stage.best):
                    state.best_weights.clear()  # before the next copy is made
                    stage.best_epoch, stage.seconds_to_best, state.best_weights = (
                        number,
                        stage.seconds,
                        copy_weights(model),
                    )
            show(number, stage.status())
            if watch:
                watch(merit(stage.best))
            if bookmark and not _has_ended(stage, settings):
                bookmark.save_if_due(state)
    model.load_state_dict(state.best_weights)
    note(f"{label}: {stage.status()}; {stage.seconds:.1f} s")
    return stage


def _has_ended(stage: Stage, settings: TrainingSettings) -> bool:
    if not stage.epochs:
        return False
    patience = settings.patience or max(_PATIENT_EPOCHS, _PATIENT_STEPS / stage.epochs[-1].steps)
    return len(stage.epochs) >= min(settings.epochs, stage.best_epoch + patience)


def _optimizer(model: Model, tuned: list[Tensor], settings: TrainingSettings) -> torch.optim.Optimizer:
    """Settings may have an `item_lr` and a `weight_decay`."""
    of_items = set(model.item_parameters())
    groups: list[dict[str, Any]] = [
        {"params": [each for each in tuned if each not in of_items]},
        {"params": [each for each in tuned if each in of_items], "lr": getattr(settings, "item_lr", settings.lr)},
    ]
    return torch.optim.Adam(groups, lr=settings.lr, weight_decay=getattr(settings, "weight_decay", 0), fused=True)


def _run_epoch(
    model: Model,
    sampler: Sampler | None,
    optimizer: torch.optim.Optimizer,
    mean: WeightMean,
    rng: np.random.Generator,
    size: int,
    device: torch.device,
) -> tuple[float, int]:
    """The mean loss and the number of steps."""
    model.train().start_epoch(rng)
    if sampler is None:
        return model.solve_epoch(), 1
    losses, step = [], Steps(model, device)
    for batch in sampler(rng, size, device):
        losses.append(step(batch))
        optimizer.step()
        optimizer.zero_grad()
        mean.after_step()
    return torch.stack(losses).mean().item(), len(losses)


def validate(model: Model, cases: Sequence[Cases], device: torch.device) -> float:
    """The stopping metric, with equal weight for each domain."""
    ranked = [
        (part.held_out.user, leading_ranks(model, part, device, parse_metric(STOPPING_METRIC)[1])) for part in cases
    ]
    return float(np.mean([per_user(users, ranks, [STOPPING_METRIC]).mean().item() for users, ranks in ranked]))
