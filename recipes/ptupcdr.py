"""PTUPCDR: factorise each domain, then map each user by a matrix that is made from their source items.

Zhu et al., "Personalized Transfer of User Preferences for Cross-domain Recommendation", WSDM 2022.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from cdrec.data.history import DOMAINS
from cdrec.models.transfer.ptupcdr import PTUPCDR
from cdrec.runs.script import main
from cdrec.training.factorising import FactorSettings, factorise_by_bpr, rows_of_users, shared_users
from cdrec.training.search import Range
from cdrec.training.settings import (
    MapUsers,
    Option,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(FactorSettings):
    meta_width: Annotated[int, Option("The hidden layer of the network that makes a user's matrix.", 1, 4096)] = 50
    map_lr: Annotated[float, Option("Adam's learning rate for that network.", 0)] = 0.003
    map_users: MapUsers = "cold"


SEARCH = {
    "lr": Range(0.001, 0.02, log=True),
    "l2": Range(0.003, 0.1, log=True),
    "map_lr": Range(0.0003, 0.01, log=True),
}


def train(trainer: Trainer, settings: Settings) -> PTUPCDR:
    history = trainer.history
    shared = shared_users(history, "PTUPCDR")
    source, target = (factorise_by_bpr(trainer, domain, settings) for domain in DOMAINS)
    model = PTUPCDR(history, source, target, hidden=settings.meta_width)
    sampler = rows_of_users(history, "target", shared, settings.train_negatives)
    trainer.fit(model, sampler, replace(settings, lr=settings.map_lr), "map")
    model.maps = settings.map_users  # until now all, or validation could not have stopped the map
    return model


if __name__ == "__main__":
    main(__name__)
