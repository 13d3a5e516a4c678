"""CLFM: two factorisations that share a part of the matrix between users and items.

Gao et al., "Cross-Domain Recommendation via Cluster-Level Latent Factor Model", ECML-PKDD 2013.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.transfer.clfm import CLFM
from cdrec.runs.script import main
from cdrec.training.sampling import TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, Dim, LearningRate, Option, SourceWeight, TrainingSettings, TrainNegatives
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.003
    dim: Dim = 64
    shared_share: Annotated[float, Option("The share of the matrix's rows that both domains use.", 0, 1)] = 0.5
    train_negatives: TrainNegatives = 8
    source_weight: SourceWeight = 0.3
    l2: L2 = 0.003

    needs_source = True
    serves_new_users = False


SEARCH = {"lr": Range(0.001, 0.02, log=True), "l2": Range(0.0003, 0.03, log=True), "source_weight": Range(0.05, 0.7)}


def train(trainer: Trainer, settings: Settings) -> CLFM:
    shared = round(settings.shared_share * settings.dim)
    model = CLFM(trainer.history, dim=settings.dim, shared=shared, source_weight=settings.source_weight, l2=settings.l2)
    return trainer.fit(model, TwoDomainSampler(trainer.history, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
