"""BiTGCF: a graph per domain, exchanging user vectors after every layer.

Liu, Li, Li and Pan, "Cross Domain Recommendation via Bi-directional Transfer Graph Collaborative Filtering
Networks", CIKM 2020.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.transfer.bitgcf import BiTGCF
from cdrec.runs.script import main
from cdrec.training.sampling import TripleSampler, TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    L2,
    Dim,
    Dropout,
    Layers,
    LearningRate,
    Option,
    TrainingSettings,
    TrainNegatives,
    UseSource,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.01
    dim: Dim = 64
    layers: Layers = 3
    train_negatives: TrainNegatives = 4
    retention: Annotated[float, Option("How much of its own user vector a domain keeps (lambda).", 0, 1)] = 0.8
    dropout: Dropout = 0.1
    l2: L2 = 0.03
    use_source: UseSource = True

    @property
    def needs_source(self) -> bool:
        return self.use_source


SEARCH = {
    "lr": Range(0.002, 0.03, log=True),
    "l2": Range(0.001, 0.1, log=True),
    "retention": Range(0.5, 1),
    "dropout": Range(0, 0.4),
}


def train(trainer: Trainer, settings: Settings) -> BiTGCF:
    if settings.use_source:
        trainer.join_products()
    model = BiTGCF(
        trainer.history,
        trainer.device,
        dim=settings.dim,
        layers=settings.layers,
        retention=settings.retention,
        dropout=settings.dropout,
        l2=settings.l2,
        domains=DOMAINS if settings.use_source else TARGET_ONLY,
    )
    if settings.use_source:
        return trainer.fit(model, TwoDomainSampler(trainer.history, settings.train_negatives), settings)
    return trainer.fit(model, TripleSampler(trainer.history.target, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
