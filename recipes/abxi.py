"""ABXI: one attention encoder for the mixed sequence and for each domain, with low-rank adapters.

Bian et al., "ABXI: Invariant Interest Adaptation for Task-Guided Cross-Domain Sequential Recommendation", WWW 2025.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.sequence import Shape
from cdrec.models.sequential.abxi import ABXI
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.search import Range
from cdrec.training.settings import SEQUENCE_SEARCH, AttentionSettings, Dropout, Heads, Option, Role
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(AttentionSettings):
    heads: Heads = 2
    dropout: Dropout = 0.5
    weight_decay: Annotated[float, Option("AdamW's weight decay.", 0, role=Role.WEIGHT_DECAY)] = 1.0
    rank: Annotated[int, Option("Rank of the encoder's adapters.", 1, 4096)] = 16
    invariant_rank: Annotated[int, Option("Rank of the adapters of the mixed sequence's state.", 1, 4096)] = 64

    needs_source = True


SEARCH = {**SEQUENCE_SEARCH, "weight_decay": Range(0.1, 5, log=True)}


def train(trainer: Trainer, settings: Settings) -> ABXI:
    history = trainer.history
    model = ABXI(
        history, Shape.of(settings), heads=settings.heads, rank=settings.rank, invariant_rank=settings.invariant_rank
    )
    return trainer.fit(model, SequenceSampler(history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
