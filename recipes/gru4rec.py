"""GRU4Rec: a recurrent network over the mixed sequence, with a full softmax.

Hidasi, Karatzoglou, Baltrunas and Tikk, "Session-based Recommendations with Recurrent Neural Networks", ICLR 2016.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.sequence import Shape
from cdrec.models.sequential.gru4rec import GRU4Rec
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.settings import SEQUENCE_SEARCH, Option, SequenceSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(SequenceSettings):
    state_size: Annotated[int, Option("Size of the GRU's state.", 1, 4096)] = 128


SEARCH = SEQUENCE_SEARCH


def train(trainer: Trainer, settings: Settings) -> GRU4Rec:
    model = GRU4Rec(trainer.history, Shape.of(settings), state_size=settings.state_size)
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
