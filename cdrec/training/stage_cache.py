"""Finished stages on disk, for the other runs of a study that would train the very same stage."""

import json
import zlib
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path

import numpy as np
import torch

from cdrec.errors import CdrecError
from cdrec.models.base import Model
from cdrec.storage import digest
from cdrec.training.settings import Role, TrainingSettings
from cdrec.training.stage import Stage
from cdrec.training.weights import Weights, read_tensors, write_tensors


@dataclass(frozen=True)
class StageCache:
    folder: Path  # of one recipe on one dataset

    def place(self, model: Model, settings: TrainingSettings, rng: np.random.Generator, *context: object) -> Path:
        """A stage's file, named by all that decides it: the untrained model, the schedule and random state."""
        modules = [
            [type(module).__name__, {name: repr(value) for name, value in vars(module).items() if _is_setting(value)}]
            for module in model.modules()
        ]
        weights = {name: zlib.crc32(each.cpu().numpy().tobytes()) for name, each in model.state_dict().items()}
        schedule = [vars(settings)[field.name] for field in fields(TrainingSettings)]
        schedule += [settings.value_of(role) for role in (Role.ITEM_RATE, Role.WEIGHT_DECAY, Role.WEIGHT_AVERAGING)]
        randomness = [json.dumps(rng.bit_generator.state), torch.get_rng_state().tolist()]
        return self.folder / f"{digest([modules, weights, schedule, randomness, context], 16)}.safetensors"


def _is_setting(value: object) -> bool:
    """Whether a value is plain, or a container of plain ones, and so no data that a model holds."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        return all(map(_is_setting, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float | str | None)


def take_stage(place: Path) -> tuple[Stage, Weights] | None:
    try:
        groups, record = read_tensors(place)
    except CdrecError:
        return None
    return Stage.of(record), groups["stage"]


def put_stage(place: Path, stage: Stage, weights: Weights) -> None:
    """Store a finished stage. Two runs that do this at once write the same weights."""
    place.parent.mkdir(parents=True, exist_ok=True)
    write_tensors(place, {"stage": weights}, asdict(stage))
