"""DisenCDR: variational graph encoders for what the domains share, and for what each has alone.

Cao, Lin, Cong, Ya, Liu and Wang, "DisenCDR: Learning Disentangled Representations for Cross-Domain Recommendation",
SIGIR 2022.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from cdrec.models.transfer.disencdr import DisenCDR
from cdrec.models.transfer.variational import Depth
from cdrec.runs.script import main
from cdrec.training.sampling import TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import Dim, Dropout, Hops, KlWeight, LearningRate, Option, TrainingSettings, TrainNegatives
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.005
    dim: Dim = 64
    layers: Hops = 2
    dropout: Dropout = 0.3
    train_negatives: TrainNegatives = 4
    beta: Annotated[float, Option("Ties the shared part to each domain's view, in place of the prior.", 0, 1)] = 0.9
    kl_weight: KlWeight = 0.001
    warm_up: Annotated[int, Option("First epochs without the shared part.", 0)] = 2

    needs_source = True


SEARCH = {"lr": Range(0.001, 0.02, log=True), "kl_weight": Range(0.0001, 0.03, log=True), "dropout": Range(0.1, 0.6)}


def train(trainer: Trainer, settings: Settings) -> DisenCDR:
    trainer.join_products()
    depth = Depth(settings.dim, settings.layers, settings.dropout)
    model = DisenCDR(trainer.history, depth, trainer.device, beta=settings.beta, kl_weight=settings.kl_weight)
    sampler = TwoDomainSampler(trainer.history, settings.train_negatives)
    if settings.warm_up:
        model.is_warm = False
        trainer.fit(model, sampler, replace(settings, epochs=settings.warm_up), "warm-up", "loss")
        model.is_warm = True
    return trainer.fit(model, sampler, settings)


if __name__ == "__main__":
    main(__name__)
