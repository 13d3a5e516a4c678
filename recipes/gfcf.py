"""GF-CF: graph filters, in the target or in both domains pooled.

Shen et al., "How Powerful is Graph Convolution for Recommendation?", CIKM 2021. Nothing is trained, so the training
options have no effect.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.gfcf import GFCF
from cdrec.runs.script import main
from cdrec.training.search import Range
from cdrec.training.settings import Option, TrainingSettings, UseSource
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    rank: Annotated[int, Option("Singular vectors of the low-pass filter.", 1, 4096)] = 256
    low_pass: Annotated[float, Option("That filter's weight beside the linear one.", 0)] = 0.3
    use_source: UseSource = False


SEARCH = {"rank": Range(8, 256, log=True), "low_pass": Range(0.1, 30, log=True)}


def train(trainer: Trainer, settings: Settings) -> GFCF:
    model = GFCF(trainer.history, DOMAINS if settings.use_source else TARGET_ONLY, settings.low_pass, trainer.device)
    model.basis = trainer.remember("filter", lambda: {"basis": model.singular_vectors(settings.rank)})["basis"]
    return model


if __name__ == "__main__":
    main(__name__)
