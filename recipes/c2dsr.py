"""C2DSR: item graphs and attention encoders for each domain and for both, with a contrastive infomax loss.

Cao, Cong, Sheng, Liu and Wang, "Contrastive Cross-Domain Sequential Recommendation", CIKM 2022.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.sequence import Shape
from cdrec.models.sequential.c2dsr import C2DSR, Losses, Objective
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.search import Range
from cdrec.training.settings import SEQUENCE_SEARCH, Layers, Option, SequenceSettings, TiedOutput
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(SequenceSettings):
    layers: Layers = 1
    prediction_weight: Annotated[float, Option("Lambda. Infomax gets the rest, so 1 switches it off.", 0.01, 1)] = 0.9
    losses: Annotated[Losses, Option("Train on the single-domain losses, the cross-domain loss, or both.")] = "both"
    loss_window: Annotated[int, Option("The last slots of a sequence whose predictions count.", 1)] = 50
    own_edges: Annotated[bool, Option("Keep a batch's own transitions in the graphs, as the authors do.")] = False
    binary_edges: Annotated[bool, Option("Count a transition once, however often it occurs.")] = False
    tied_output: TiedOutput = False

    needs_source = True


SEARCH = {**SEQUENCE_SEARCH, "prediction_weight": Range(0.1, 0.9)}


def train(trainer: Trainer, settings: Settings) -> C2DSR:
    objective = Objective(settings.prediction_weight, settings.loss_window, settings.losses, settings.own_edges)
    model = C2DSR(
        trainer.history,
        Shape.of(settings),
        objective,
        trainer.device,
        layers=settings.layers,
        binary_edges=settings.binary_edges,
        tied=settings.tied_output,
    )
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
