"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from cdrec.errors import DivergenceError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.metrics import parse_metric, per_user
from cdrec.evaluation.ranking import leading_ranks
from cdrec.models.base import Model
from cdrec.progress import progress
from cdrec.training.averaging import WeightMean
from cdrec.training.checkpoints import Checkpoint, StageState
from cdrec.training.cpu_check import require_the_cpus_step
from cdrec.training.memory import require_room
from cdrec.training.sampling import Sampler, default_batch_size
from cdrec.training.settings import Role, TrainingSettings
from cdrec.training.stage import STOPPING_METRIC, Epoch, Stage
from cdrec.training.steps import Steps
from cdrec.training.weights import copy_weights

logger = logging.getLogger(__name__)

# On small data a few epochs are too few steps: validation often dips for that long before it climbs.
_PATIENT_STEPS = 300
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
    checkpoint: Checkpoint | None = None,
) -> Stage:
    """Train until validation cases, or the loss, stop improving, and leave the best weights in the model.

    With nothing to stop on, train for exactly `settings.epochs`. `watch` gets the best score so far after each
    epoch, and may raise to end the run.
    """
    started = time.perf_counter()
    tuned: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
    size = settings.batch_size or default_batch_size(sampler)
    require_room(model, sampler, tuned, size, device, label)
    require_the_cpus_step(model, sampler, device, label)
    state = StageState(model, _optimizer(model, tuned, settings), rng, device, Stage(sum(map(Tensor.numel, tuned))), {})
    if checkpoint:
        checkpoint.restore(state)
    stage = state.stage
    started = started - state.stage.seconds
    if stage.epochs:
        logger.info(f"{label}: resuming after {stage.status()}")
    take_steps = Steps(model, device)
    mean = WeightMean(tuned if settings.value_of(Role.WEIGHT_AVERAGING) else [])
    cases = [part.of_first_users(settings.valid_users) for part in stop_on] if stop_on and stop_on != "loss" else None

    def merit(epoch: Epoch) -> float:
        """An epoch's value for early stopping. A loss never quite stops falling, so three digits count."""
        return epoch.valid if epoch.valid is not None else -float(f"{epoch.loss:.3g}") if stop_on else epoch.epoch

    with progress(label, settings.epochs) as show:
        while not _has_ended(stage, settings):
            number = len(stage.epochs) + 1
            epoch_started = time.perf_counter()
            loss, steps = _run_epoch(take_steps, sampler, state.optimizer, mean, rng, size, device)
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
                    stage.best_epoch = number
                    stage.seconds_to_best = stage.seconds
                    state.best_weights = copy_weights(model)
            show(number, stage.status())
            if watch:
                watch(merit(stage.best))
            if checkpoint and not _has_ended(stage, settings):
                checkpoint.save_if_due(state)
    model.load_state_dict(state.best_weights)
    logger.info(f"{label}: {stage.status()}; {stage.seconds:.1f} s")
    return stage


def _has_ended(stage: Stage, settings: TrainingSettings) -> bool:
    if not stage.epochs:
        return False
    patience = settings.patience or max(settings.patient_epochs, _PATIENT_STEPS / stage.epochs[-1].steps)
    return len(stage.epochs) >= min(settings.epochs, stage.best_epoch + patience)


def _optimizer(model: Model, tuned: list[Tensor], settings: TrainingSettings) -> torch.optim.Optimizer:
    apart = [(model.item_parameters(), settings.value_of(Role.ITEM_RATE, settings.lr)), *model.own_rates()]
    rest = set(tuned).difference(*(parameters for parameters, _ in apart))
    rates = [(rest, settings.lr), *((set(parameters), rate) for parameters, rate in apart)]
    groups = [{"params": [each for each in tuned if each in chosen], "lr": rate} for chosen, rate in rates]
    decay = settings.value_of(Role.WEIGHT_DECAY, 0)
    return torch.optim.Adam(groups, weight_decay=decay, decoupled_weight_decay=model.decouples_decay, fused=True)


def _run_epoch(
    step: Steps,
    sampler: Sampler | None,
    optimizer: torch.optim.Optimizer,
    mean: WeightMean,
    rng: np.random.Generator,
    size: int,
    device: torch.device,
) -> tuple[float, int]:
    """The mean loss and the number of steps."""
    step.start_epoch(rng)
    if sampler is None:
        return step.model.solve_epoch(), 1
    losses = []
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
