"""iALS: matrix factorisation by alternating least squares, on the target or on both domains joined.

Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008, as tuned by Rendle et al.,
"Revisiting the Performance of iALS on Item Recommendation Benchmarks", RecSys 2022. Each epoch is solved exactly, so
--lr and --batch-size have no effect.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.ials import IALS
from cdrec.models.classic.least_squares import Objective
from cdrec.runs.script import main
from cdrec.training.search import Range
from cdrec.training.settings import Dim, Epochs, Option, Patience, TrainingSettings, UseSource
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    epochs: Epochs = 12
    patience: Patience = 4
    dim: Dim = 64
    unobserved_weight: Annotated[float, Option("Weight of every pair's squared score.", 0)] = 0.03
    penalty: Annotated[float, Option("Weight of a vector's squared norm.", 1e-6)] = 0.15
    frequency_power: Annotated[float, Option("The penalty grows with this power of a node's weight.", 0, 2)] = 0.5
    use_source: UseSource = False


SEARCH = {"unobserved_weight": Range(0.01, 0.1, log=True), "penalty": Range(0.07, 0.4, log=True), "dim": [64, 192]}


def train(trainer: Trainer, settings: Settings) -> IALS:
    objective = Objective(settings.unobserved_weight, settings.penalty, settings.frequency_power)
    domains = DOMAINS if settings.use_source else TARGET_ONLY
    model = IALS(trainer.history, domains, objective, dim=settings.dim, device=trainer.device)
    return trainer.fit(model, None, settings)


if __name__ == "__main__":
    main(__name__)
