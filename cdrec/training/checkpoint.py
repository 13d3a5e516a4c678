"""The tensors of all of a run's stages, in one safetensors file."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError

from cdrec.errors import CdrecError
from cdrec.storage import WEIGHTS
from cdrec.training.loop import Weights


def save_weights(stages: dict[str, Weights], run: Path) -> None:
    tensors = {f"{stage}/{name}": tensor for stage, weights in stages.items() for name, tensor in weights.items()}
    (run / WEIGHTS).write_bytes(safetensors.torch.save(tensors))


def load_weights(run: Path) -> dict[str, Weights]:
    try:
        tensors = safetensors.torch.load_file(run / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise CdrecError(f"{run / WEIGHTS} is missing or damaged: {error}") from error
    stages: dict[str, Weights] = {}
    for key, tensor in tensors.items():
        stage, name = key.rsplit("/", 1)
        stages.setdefault(stage, {})[name] = tensor
    return stages
