"""The one training loop."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from cdrec.console import note, progress
from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.metrics import parse_metric, per_user
from cdrec.evaluation.ranking import leading_ranks
from cdrec.models.base import Model
from cdrec.training.averaging import WeightMean
from cdrec.training.memory import require_room
from cdrec.training.sampling import Sampler, default_batch_size
from cdrec.training.settings import TrainingSettings
from cdrec.training.steps import Steps

STOPPING_METRIC = "ndcg@10"
# On small data ten epochs are too few steps: validation often dips for that long before it climbs.
_PATIENT_EPOCHS, _PATIENT_STEPS = 10, 300
Weights = dict[str, Tensor]
StopOn = Sequence[Cases] | Literal["loss"]


@dataclass(frozen=True)
class Epoch:
    epoch: int
    loss: float
    valid: float | None  # the stopping metric
    steps: int
    seconds: float  # sampling and steps, without validation


@dataclass
class Stage:
    tuned_parameters: int
    best_epoch: int = 0
    seconds: float = 0
    seconds_to_best: float = 0  # with validation
    epochs: list[Epoch] = field(default_factory=list)
    shelved: bool = False  # trained by another run, whose record this is

    def status(self) -> str:
        best = self.epochs[self.best_epoch - 1]
        merit = f"loss {best.loss:.4f}" if best.valid is None else f"validation {STOPPING_METRIC} {best.valid:.4f}"
        return f"epoch {len(self.epochs)}, keeping epoch {best.epoch} with {merit}"


def copy_weights(model: Model) -> Weights:
    return {name: tensor.detach().clone() for name, tensor in model.state_dict().items()}


def run_stage(
    model: Model,
    sampler: Sampler | None,
    settings: TrainingSettings,
    stop_on: StopOn | None,
    rng: np.random.Generator,
    device: torch.device,
    label: str,
    watch: Callable[[float], None] | None = None,
) -> Stage:
    """Train until validation cases, or the loss, stop improving, and leave the best weights in the model.

    With nothing to stop on, train for exactly `settings.epochs`. `watch` gets the best score so far after each
    epoch, and may raise to end the run.
    """
    started = time.perf_counter()
    tuned: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
    size = settings.batch_size or default_batch_size(sampler)
    require_room(model, sampler, tuned, size, device, label)
    optimizer = _optimizer(model, tuned, settings)
    stage, best_merit, best_weights = Stage(sum(map(Tensor.numel, tuned))), -math.inf, Weights()
    mean = WeightMean(tuned if getattr(settings, "average_weights", False) else [])
    cases = [part.of_first_users(settings.valid_users) for part in stop_on] if stop_on and stop_on != "loss" else None
    with progress(label, settings.epochs) as show:
        for number in range(1, settings.epochs + 1):
            epoch_started = time.perf_counter()
            loss, steps = _run_epoch(model, sampler, optimizer, mean, rng, size, device)
            seconds = time.perf_counter() - epoch_started
            if not math.isfinite(loss):
                raise CdrecError(f"{label} diverged in epoch {number}: the loss is {loss}. Try a lower --lr.")
            with mean.in_place():
                valid = validate(model, cases, device) if cases else None
                # A loss never quite stops falling, so only its first three digits count.
                merit = valid if valid is not None else -float(f"{loss:.3g}") if stop_on else number
                if merit > best_merit:
                    best_weights.clear()  # before the next copy is made
                    stage.best_epoch, best_merit, best_weights = number, merit, copy_weights(model)
                    stage.seconds_to_best = time.perf_counter() - started
            stage.epochs.append(Epoch(number, loss, valid, steps, seconds))
            show(number, stage.status())
            if watch:
                watch(best_merit)
            if number - stage.best_epoch >= (settings.patience or max(_PATIENT_EPOCHS, _PATIENT_STEPS / steps)):
                break
    model.load_state_dict(best_weights)
    stage.seconds = time.perf_counter() - started
    note(f"{label}: {stage.status()}; {stage.seconds:.1f} s")
    return stage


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
