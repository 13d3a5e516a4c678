"""SASRec: causal self-attention over the mixed sequence.

Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.errors import CdrecError
from cdrec.models.sequence import Shape
from cdrec.models.sequential.sasrec import SASRec
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.settings import SEQUENCE_SEARCH, Option, SequenceSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(SequenceSettings):
    blocks: Annotated[int, Option("Attention blocks.", 1, 64)] = 2
    heads: Annotated[int, Option("Attention heads.", 1)] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % self.heads:
            raise CdrecError(f"--heads {self.heads} must divide --dim {self.dim}.")


SEARCH = SEQUENCE_SEARCH


def train(trainer: Trainer, settings: Settings) -> SASRec:
    model = SASRec(trainer.history, Shape.of(settings), blocks=settings.blocks, heads=settings.heads)
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
