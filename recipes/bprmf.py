"""BPRMF: matrix factorisation with a pairwise loss, on the target or on both domains pooled.

Rendle, Freudenthaler, Gantner and Schmidt-Thieme, "BPR: Bayesian Personalized Ranking from Implicit Feedback",
UAI 2009.
"""

from dataclasses import dataclass

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.bprmf import BPRMF
from cdrec.runs.script import main
from cdrec.training.sampling import PooledSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, Dim, LearningRate, TrainingSettings, TrainNegatives, UseSource
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.009
    dim: Dim = 64
    l2: L2 = 0.014
    train_negatives: TrainNegatives = 16
    use_source: UseSource = False


SEARCH = {"lr": Range(0.001, 0.02, log=True), "l2": Range(0.003, 0.06, log=True), "train_negatives": [4, 8, 16]}


def train(trainer: Trainer, settings: Settings) -> BPRMF:
    domains = DOMAINS if settings.use_source and len(trainer.history.source) else TARGET_ONLY
    model = BPRMF(trainer.history, domains, dim=settings.dim, l2=settings.l2)
    return trainer.fit(model, PooledSampler(trainer.history, domains, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
