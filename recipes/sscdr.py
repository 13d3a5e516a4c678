"""SSCDR: a metric space for each domain, and a map between them that users and items both fit.

Kang, Hwang, Lee and Yu, "Semi-Supervised Learning for Cross-Domain Recommendation to Cold-Start Users", CIKM 2019.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from cdrec.data.history import DOMAINS
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.transfer.sscdr import SSCDR, MetricSpace
from cdrec.runs.script import main
from cdrec.training.factorising import factorise, rows_of_users, shared_users
from cdrec.training.search import Range
from cdrec.training.settings import Dim, LearningRate, MapUsers, MapWidth, Option, TrainingSettings, TrainNegatives
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.005
    dim: Dim = 64
    train_negatives: TrainNegatives = 8
    margin: Annotated[float, Option("The margin of the triplet losses.", 0)] = 1.0
    map_width: MapWidth = 128
    item_weight: Annotated[float, Option("Weight of the mapped items' triplet loss (lambda).", 0)] = 0.25
    hops: Annotated[int, Option("Times that source vectors are averaged with their neighbours'.", 0, 64)] = 1
    map_users: MapUsers = "cold"

    needs_source = True


SEARCH = {"lr": Range(0.001, 0.02, log=True), "margin": Range(0.2, 2), "item_weight": Range(0, 1), "hops": [0, 1, 2]}


def train(trainer: Trainer, settings: Settings) -> SSCDR:
    before_joining = trainer.history  # which tells who is new to the target
    trainer.join_products()
    history = trainer.history
    shared = shared_users(history, "SSCDR")
    space = partial(MetricSpace, history, dim=settings.dim, margin=settings.margin)
    source, target = (factorise(trainer, domain, space, settings, settings.train_negatives) for domain in DOMAINS)
    model = SSCDR(
        InteractionGraph(history.source, trainer.device),
        before_joining,
        (source, target),
        hidden=settings.map_width,
        item_weight=settings.item_weight,
        hops=settings.hops,
    )
    trainer.fit(model, rows_of_users(history, "source", shared, 1), settings, "map")
    model.maps = settings.map_users  # until now all, or validation could not have stopped the map
    return model


if __name__ == "__main__":
    main(__name__)
