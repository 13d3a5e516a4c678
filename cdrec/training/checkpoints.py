"""What an unfinished run keeps on disk, so that it can go on as if it had never stopped."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cdrec.models.base import Model
from cdrec.storage import digest
from cdrec.training.stage import Stage
from cdrec.training.weights import Weights, put_weights, read_tensors, write_tensors

_LEAST_SECONDS_APART = 2.0
_WORK_FOR_A_SAVE = 30  # times its own duration, so that saving takes about 3% of a run


@dataclass
class StageState:
    """All that one epoch hands to the next."""

    model: Model
    optimizer: torch.optim.Optimizer
    rng: np.random.Generator
    device: torch.device
    stage: Stage
    best_weights: Weights


class Checkpoint:
    """A stage's state after one of its latest epochs."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._due = time.monotonic() + _LEAST_SECONDS_APART

    def save_if_due(self, state: StageState) -> None:
        if (started := time.monotonic()) < self._due:
            return
        randomness = {"cpu": torch.get_rng_state()}
        if state.device.type == "cuda":
            randomness["cuda"] = torch.cuda.get_rng_state(state.device)
        groups = {"model": state.model.state_dict(), "best": state.best_weights, "random": randomness}
        groups |= {str(index): moments for index, moments in state.optimizer.state_dict()["state"].items()}
        write_tensors(self.file, groups, [asdict(state.stage), state.rng.bit_generator.state])
        ended = time.monotonic()
        self._due = ended + max(_LEAST_SECONDS_APART, _WORK_FOR_A_SAVE * (ended - started))

    def restore(self, state: StageState) -> None:
        if not self.file.exists():
            return
        groups, (stage, numpy_state) = read_tensors(self.file)
        state.stage = Stage.of(stage)
        state.best_weights = groups.pop("best")
        randomness = groups.pop("random")
        for _ in state.stage.epochs:  # for a model that counts its epochs
            state.model.start_epoch(state.rng)
        put_weights(state.model, groups.pop("model"))
        moments = {int(index): each for index, each in groups.items()}
        state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
        state.rng.bit_generator.state = numpy_state
        torch.set_rng_state(randomness["cpu"])
        if state.device.type == "cuda" and "cuda" in randomness:
            torch.cuda.set_rng_state(randomness["cuda"], state.device)


@dataclass(frozen=True)
class Journal:
    """The finished stages of one pass through a recipe, and the checkpoint of the stage in progress."""

    folder: Path
    name: str

    def checkpoint(self, stage: str) -> Checkpoint:
        return Checkpoint(self.folder / f"{self.name}-checkpoint-{digest(stage)}.safetensors")

    def _file(self, number: int) -> Path:
        return self.folder / f"{self.name}-stage-{number}.safetensors"

    def add(self, number: int, stage: str, weights: Weights, record: object) -> None:
        write_tensors(self._file(number), {stage: weights}, record)
        self.checkpoint(stage).file.unlink(missing_ok=True)

    def read(self) -> tuple[dict[str, Weights], Any]:
        """Every stage so far, and the record that came with the last."""
        stages = dict[str, Weights]()
        record = None
        while (file := self._file(len(stages) + 1)).exists():
            stage, record = read_tensors(file)
            stages |= stage
        return stages, record
