"""EASE: a closed-form linear model from items to items, in the target or in both domains pooled.

Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019, normalised as by Park, Yoon, Kim and Lee,
SIGIR 2025. Nothing is trained, so the training options have no effect.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.ease import EASE, Normalisation
from cdrec.runs.script import main
from cdrec.training.search import Range
from cdrec.training.settings import Option, TrainingSettings, UseSource
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    penalty: Annotated[float, Option("Weight of the squared weights.", 0.01)] = 20.0
    item_power: Annotated[float, Option("Demotes popular candidates.", -1, 1)] = 0.2
    user_power: Annotated[float, Option("Discounts users with many items.", 0, 2)] = 0.3
    dropout: Annotated[float, Option("Makes the penalty grow with an item's degree.", 0, 0.99)] = 0.6
    use_source: UseSource = False


SEARCH = {
    "penalty": Range(2, 200, log=True),
    "item_power": Range(-0.1, 0.4),
    "user_power": Range(0, 1),
    "dropout": Range(0, 0.8),
}


def train(trainer: Trainer, settings: Settings) -> EASE:
    normalisation = Normalisation(settings.penalty, settings.item_power, settings.user_power, settings.dropout)
    model = EASE(trainer.history, DOMAINS if settings.use_source else TARGET_ONLY, normalisation, trainer.device)
    model.diagonal = trainer.remember("inverse", lambda: {"diagonal": model.inverse_diagonal()})["diagonal"]
    return model


if __name__ == "__main__":
    main(__name__)
