"""The record of one stage of training."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

STOPPING_METRIC = "ndcg@10"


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
    seconds_elsewhere: float = 0  # the part of `seconds` that another run, or an earlier attempt, spent

    @property
    def best(self) -> Epoch:
        return self.epochs[self.best_epoch - 1]

    def status(self) -> str:
        best = self.best
        merit = f"loss {best.loss:.4f}" if best.valid is None else f"validation {STOPPING_METRIC} {best.valid:.4f}"
        return f"epoch {len(self.epochs)}, keeping epoch {best.epoch} with {merit}"

    @classmethod
    def of(cls, record: dict[str, Any]) -> Stage:
        """The stage from what another process made of it with `asdict`."""
        stage = cls(**record)
        stage.epochs = [Epoch(**epoch) for epoch in record["epochs"]]
        stage.seconds_elsewhere = stage.seconds
        return stage


class EncoderOrigin(TypedDict):
    """How a pre-trained encoder was made."""

    objective: str
    seed: int
    settings: dict[str, Any]
