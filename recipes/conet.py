"""CoNet: one MLP per domain, joined by cross connections.

Hu, Zhang and Yang, "CoNet: Collaborative Cross Networks for Cross-Domain Recommendation", CIKM 2018.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.transfer.conet import CoNet
from cdrec.runs.script import main
from cdrec.training.sampling import UserPairSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, Dim, Hidden, LearningRate, Option, TrainingSettings, TrainNegatives, ValidUsers
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.01
    valid_users: ValidUsers = 1500
    dim: Dim = 32
    hidden: Hidden = (64, 32, 16)
    train_negatives: TrainNegatives = 4
    l1: Annotated[float, Option("Weight of the cross matrices' absolute values (SCoNet).", 0)] = 0.0001
    l2: L2 = 0.003

    needs_source = True


SEARCH = {
    "lr": Range(0.002, 0.03, log=True),
    "l2": Range(0.0003, 0.015, log=True),
    "l1": Range(0.00001, 0.01, log=True),
}


def train(trainer: Trainer, settings: Settings) -> CoNet:
    model = CoNet(trainer.history, dim=settings.dim, hidden=settings.hidden, l1=settings.l1, l2=settings.l2)
    return trainer.fit(model, UserPairSampler(trainer.history, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
