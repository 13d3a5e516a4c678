"""CMF: matrix factorisation of both domains with one user table.

Singh and Gordon, "Relational Learning via Collective Matrix Factorization", KDD 2008.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.transfer.cmf import CMF
from cdrec.runs.script import main
from cdrec.training.sampling import TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import Dim, LearningRate, Option, SourceWeight, TrainingSettings, TrainNegatives
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.003
    dim: Dim = 64
    train_negatives: TrainNegatives = 8
    source_weight: SourceWeight = 0.1
    norm_penalty: Annotated[float, Option("Weight of the unsquared norms of the batch's vectors.", 0)] = 0.3

    needs_source = True


SEARCH = {
    "lr": Range(0.001, 0.01, log=True),
    "norm_penalty": Range(0.03, 1, log=True),
    "source_weight": Range(0.05, 0.7),
}


def train(trainer: Trainer, settings: Settings) -> CMF:
    if settings.source_weight:
        trainer.join_products()
    model = CMF(
        trainer.history, dim=settings.dim, source_weight=settings.source_weight, norm_penalty=settings.norm_penalty
    )
    return trainer.fit(model, TwoDomainSampler(trainer.history, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
