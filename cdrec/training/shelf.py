"""Finished stages on disk, for the other runs of a study that would train the very same stage."""

import json
import zlib
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path

import numpy as np
import torch

from cdrec.errors import CdrecError
from cdrec.models.base import Model
from cdrec.storage import digest, new_folder, read_json, write_json
from cdrec.training.checkpoint import load_weights, save_weights
from cdrec.training.loop import Epoch, Stage, Weights
from cdrec.training.settings import TrainingSettings


@dataclass(frozen=True)
class Shelf:
    folder: Path  # of one recipe on one dataset

    def place(self, model: Model, settings: TrainingSettings, rng: np.random.Generator, *context: object) -> Path:
        """Named by all that decides the outcome: the untrained model, the schedule and the random state."""
        modules = [
            [type(module).__name__, {name: repr(value) for name, value in vars(module).items() if _is_setting(value)}]
            for module in model.modules()
        ]
        weights = {name: zlib.crc32(each.cpu().numpy().tobytes()) for name, each in model.state_dict().items()}
        schedule = [getattr(settings, field.name) for field in fields(TrainingSettings)]
        schedule += [getattr(settings, name, None) for name in ("item_lr", "weight_decay", "average_weights")]
        randomness = [json.dumps(rng.bit_generator.state), torch.get_rng_state().tolist()]
        return self.folder / digest([modules, weights, schedule, randomness, context], 16)


def _is_setting(value: object) -> bool:
    """Plain values and containers of them, and not the data that a model holds."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        return all(map(_is_setting, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float | str | None)


def take_stage(place: Path) -> tuple[Stage, Weights] | None:
    try:
        record, weights = read_json(place / "stage.json"), load_weights(place)["stage"]
    except CdrecError:
        return None
    return Stage(**record | {"epochs": [Epoch(**epoch) for epoch in record["epochs"]], "shelved": True}), weights


def put_stage(place: Path, stage: Stage, weights: Weights) -> None:
    try:
        with new_folder(place) as folder:
            write_json(folder / "stage.json", asdict(stage))
            save_weights({"stage": {name: tensor.cpu().contiguous() for name, tensor in weights.items()}}, folder)
    except CdrecError:
        if not place.is_dir():  # else another run was quicker
            raise
