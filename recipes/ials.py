"""iALS: matrix factorisation by alternating least squares, on the target or on both domains joined.

Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008, as tuned by Rendle et al.,
"Revisiting the Performance of iALS on Item Recommendation Benchmarks", RecSys 2022. Each epoch is solved exactly, so
--lr and --batch-size have no effect.
"""

from dataclasses import dataclass
from typing import Annotated, cast

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.ials import IALS
from cdrec.models.classic.least_squares import Objective
from cdrec.models.renumbered import Renumbered, rows_or_zeros
from cdrec.runs.script import main
from cdrec.training.search import Range
from cdrec.training.settings import Dim, Epochs, Option, Patience, TrainingSettings, UseSource
from cdrec.training.trainer import Trainer
from cdrec.training.weights import Weights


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


def update(trainer: Trainer, settings: Settings, trained: Renumbered) -> IALS:
    """Keep the items' vectors, and solve for the users' and for those of the items that had none."""
    old = cast(IALS, trained.model)
    model = IALS(trainer.history, old.domains, old.objective, dim=settings.dim, device=trainer.device)

    def folded_in() -> Weights:
        model.items.detach().copy_(rows_or_zeros(old.items.detach(), trained.old.pooled(old.domains)))
        model.fold_in()
        return model.state_dict()

    model.load_state_dict(trainer.remember("vectors", folded_in))
    return model


if __name__ == "__main__":
    main(__name__)
