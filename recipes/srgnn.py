"""SR-GNN: a gated graph network on the graph of each input.

Wu, Tang, Zhu, Wang, Xie and Tan, "Session-based Recommendation with Graph Neural Networks", AAAI 2019.
"""

from dataclasses import dataclass

from cdrec.models.sequence import Shape
from cdrec.models.sequential.srgnn import SRGNN
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.settings import SEQUENCE_SEARCH, Layers, SequenceSettings, WeightDecay
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(SequenceSettings):
    weight_decay: WeightDecay = 0.00001
    layers: Layers = 1


SEARCH = SEQUENCE_SEARCH


def train(trainer: Trainer, settings: Settings) -> SRGNN:
    model = SRGNN(trainer.history, Shape.of(settings), layers=settings.layers)
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length, least_batch=32), settings)


if __name__ == "__main__":
    main(__name__)
