"""CDMF: a factorisation machine with the user's source items as features.

Loni, Shi, Larson and Hanjalic, "Cross-Domain Collaborative Filtering with Factorization Machines", ECIR 2014.
"""

from dataclasses import dataclass

from cdrec.models.transfer.cdmf import CDMF
from cdrec.runs.script import main
from cdrec.training.sampling import TripleSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, Dim, LearningRate, TrainingSettings, TrainNegatives
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.003
    dim: Dim = 64
    l2: L2 = 0.02
    train_negatives: TrainNegatives = 8

    needs_source = True


SEARCH = {"lr": Range(0.001, 0.01, log=True), "l2": Range(0.003, 0.06, log=True), "train_negatives": [4, 8, 16]}


def train(trainer: Trainer, settings: Settings) -> CDMF:
    model = CDMF(trainer.history, trainer.device, dim=settings.dim, l2=settings.l2)
    return trainer.fit(model, TripleSampler(trainer.history.target, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
