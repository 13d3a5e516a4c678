"""CDRIB: variational graph encoders, where a user is known by the vector from the other domain.

Cao, Sheng, Cong, Liu and Wang, "Cross-Domain Recommendation to Cold-Start Users via Variational Information
Bottleneck", ICDE 2022.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.transfer.cdrib import CDRIB
from cdrec.models.transfer.variational import Depth
from cdrec.runs.script import main
from cdrec.training.factorising import shared_users
from cdrec.training.sampling import TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    Dim,
    Dropout,
    Hops,
    KlWeight,
    LearningRate,
    Option,
    TrainingSettings,
    TrainNegatives,
    WeightDecay,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.005
    dim: Dim = 64
    layers: Hops = 2
    dropout: Dropout = 0.3
    train_negatives: TrainNegatives = 4
    beta: Annotated[float, Option("Weight of the users' KL terms, beside the items'.", 0)] = 1.5
    kl_weight: KlWeight = 0.001
    weight_decay: WeightDecay = 0.00001

    needs_source = True


SEARCH = {
    "lr": Range(0.001, 0.02, log=True),
    "kl_weight": Range(0.0001, 0.1, log=True),
    "weight_decay": Range(0.000001, 0.0005, log=True),
    "dropout": Range(0.1, 0.6),
}


def train(trainer: Trainer, settings: Settings) -> CDRIB:
    shared_users(trainer.history, "CDRIB")
    depth = Depth(settings.dim, settings.layers, settings.dropout)
    model = CDRIB(trainer.history, depth, trainer.device, beta=settings.beta, kl_weight=settings.kl_weight)
    return trainer.fit(model, TwoDomainSampler(trainer.history, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
