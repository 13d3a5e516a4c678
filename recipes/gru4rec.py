"""GRU4Rec: a recurrent network over the mixed sequence, with a full softmax.

Hidasi, Karatzoglou, Baltrunas and Tikk, "Session-based Recommendations with Recurrent Neural Networks", ICLR 2016.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.gru4rec import GRU4Rec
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
    state_size: Annotated[int, Option("Size of the GRU's state.", 1, 4096)] = 128


SEARCH = {
    "lr": Range(0.0003, 0.003, log=True),
    "item_lr": Range(0.001, 0.02, log=True),
    "dropout": Range(0.1, 0.7),
    "weight_decay": [0, 0.000001, 0.00001, 0.0001],
}


def train(trainer: Trainer, settings: Settings) -> GRU4Rec:
    model = GRU4Rec(trainer.history, Shape.of(settings), state_size=settings.state_size)
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
