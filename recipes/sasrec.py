"""SASRec: causal self-attention over the mixed sequence.

Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.errors import CdrecError
from cdrec.models.sasrec import SASRec
from cdrec.models.sequence import Shape
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    Option,
    SequenceSettings,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(SequenceSettings):
    blocks: Annotated[int, Option("Attention blocks.", 1, 64)] = 2
    heads: Annotated[int, Option("Attention heads.", 1)] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % self.heads:
            raise CdrecError(f"--heads {self.heads} must divide --dim {self.dim}.")


SEARCH = {
    "lr": Range(0.0003, 0.003, log=True),
    "item_lr": Range(0.001, 0.02, log=True),
    "dropout": Range(0.1, 0.7),
    "weight_decay": [0, 0.000001, 0.00001, 0.0001],
}


def train(trainer: Trainer, settings: Settings) -> SASRec:
    model = SASRec(trainer.history, Shape.of(settings), blocks=settings.blocks, heads=settings.heads)
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
