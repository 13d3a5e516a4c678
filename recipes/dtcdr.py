"""DTCDR: an MLP for each domain, over the element-wise maximum of the two vectors of a user or a product.

Zhu, Chen, Wang, Liu and Zheng, "DTCDR: A Framework for Dual-Target Cross-Domain Recommendation", CIKM 2019.
"""

from dataclasses import dataclass

from cdrec.models.transfer.dtcdr import DTCDR
from cdrec.runs.script import main
from cdrec.training.sampling import TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    L2,
    Dim,
    Dropout,
    Hidden,
    LearningRate,
    SourceWeight,
    TrainingSettings,
    TrainNegatives,
    ValidUsers,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.008
    valid_users: ValidUsers = 1500
    dim: Dim = 64
    hidden: Hidden = (32, 16)
    dropout: Dropout = 0.1
    train_negatives: TrainNegatives = 4
    source_weight: SourceWeight = 0.5
    l2: L2 = 0.001

    needs_source = True


SEARCH = {"lr": Range(0.002, 0.03, log=True), "l2": Range(0.0001, 0.01, log=True), "source_weight": Range(0.05, 0.7)}


def train(trainer: Trainer, settings: Settings) -> DTCDR:
    model = DTCDR(
        trainer.history,
        dim=settings.dim,
        hidden=settings.hidden,
        dropout=settings.dropout,
        source_weight=settings.source_weight,
        l2=settings.l2,
    )
    return trainer.fit(model, TwoDomainSampler(trainer.history, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
