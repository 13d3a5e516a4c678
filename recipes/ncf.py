"""NCF-MLP: one MLP per domain over a shared user vector and an item vector.

He, Liao, Zhang, Nie, Hu and Chua, "Neural Collaborative Filtering", WWW 2017.
"""

from dataclasses import dataclass

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.ncf import NCF
from cdrec.runs.script import main
from cdrec.training.sampling import TripleSampler, TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    L2,
    Dim,
    Hidden,
    LearningRate,
    TrainingSettings,
    TrainNegatives,
    UseSource,
    ValidUsers,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.008
    valid_users: ValidUsers = 1500
    dim: Dim = 32
    hidden: Hidden = (32, 16, 8)
    train_negatives: TrainNegatives = 4
    l2: L2 = 0.002
    use_source: UseSource = True

    @property
    def needs_source(self) -> bool:
        return self.use_source


SEARCH = {
    "lr": Range(0.002, 0.03, log=True),
    "l2": Range(0.0003, 0.015, log=True),
    "hidden": [(32, 16, 8), (64, 32, 16)],
}


def train(trainer: Trainer, settings: Settings) -> NCF:
    history = trainer.history
    negatives = settings.train_negatives
    domains = DOMAINS if settings.use_source else TARGET_ONLY
    model = NCF(history, domains, dim=settings.dim, hidden=settings.hidden, l2=settings.l2)
    if settings.use_source:
        return trainer.fit(model, TwoDomainSampler(history, negatives), settings)
    return trainer.fit(model, TripleSampler(history.target, negatives), settings)


if __name__ == "__main__":
    main(__name__)
