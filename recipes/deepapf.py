"""DeepAPF: a shared and a specific vector for each user, which attention weighs for each item.

Yan et al., "DeepAPF: Deep Attentive Probabilistic Factorization for Multi-site Video Recommendation", IJCAI 2019.
"""

from dataclasses import dataclass

from cdrec.models.transfer.deepapf import DeepAPF
from cdrec.runs.script import main
from cdrec.training.sampling import TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, Dim, LearningRate, TrainingSettings, TrainNegatives, ValidUsers
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.005
    valid_users: ValidUsers = 1500
    dim: Dim = 32
    train_negatives: TrainNegatives = 4
    l2: L2 = 0.003

    needs_source = True


SEARCH = {"lr": Range(0.001, 0.02, log=True), "l2": Range(0.0003, 0.03, log=True)}


def train(trainer: Trainer, settings: Settings) -> DeepAPF:
    trainer.join_products()
    model = DeepAPF(trainer.history, dim=settings.dim, l2=settings.l2)
    return trainer.fit(model, TwoDomainSampler(trainer.history, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
