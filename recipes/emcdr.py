"""EMCDR: factorise each domain, then map source vectors to the target for users who are new there.

Man, Shen, Jin and Cheng, "Cross-Domain Recommendation: An Embedding and Mapping Approach", IJCAI 2017.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from cdrec.data.history import DOMAINS
from cdrec.models.transfer.emcdr import EMCDR
from cdrec.runs.script import main
from cdrec.training.factorising import FactorSettings, factorise_by_bpr, shared_users
from cdrec.training.sampling import RowSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    MapUsers,
    MapWidth,
    Option,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(FactorSettings):
    map_width: MapWidth = 128
    map_batch_size: Annotated[int, Option("Users in a step of the map.", 1)] = 100
    map_users: MapUsers = "cold"


SEARCH = {"lr": Range(0.001, 0.02, log=True), "l2": Range(0.003, 0.1, log=True), "map_width": [0, 128]}


def train(trainer: Trainer, settings: Settings) -> EMCDR:
    history = trainer.history
    shared = shared_users(history, "EMCDR")
    source, target = (factorise_by_bpr(trainer, domain, settings) for domain in DOMAINS)
    model = EMCDR(history, source, target, hidden=settings.map_width)
    model.maps = settings.map_users
    maps_most = history.protocol.holds_out_users or settings.map_users == "all"
    schedule = replace(settings, batch_size=settings.map_batch_size)
    return trainer.fit(model, RowSampler(shared), schedule, "map", None if maps_most else "loss")


if __name__ == "__main__":
    main(__name__)
