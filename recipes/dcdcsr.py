"""DCDCSR: factorise each domain, move users towards a blend of their two vectors, and train the items again.

Zhu et al., "A Deep Framework for Cross-Domain and Cross-System Recommendations", IJCAI 2018.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch

from cdrec.data.history import DOMAINS
from cdrec.models.transfer.dcdcsr import DCDCSR, BenchmarkMap, benchmark_vectors
from cdrec.runs.script import main
from cdrec.training.factorising import FactorSettings, factorise_by_bpr, shared_users
from cdrec.training.sampling import RowSampler, TripleSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    MapWidth,
    Option,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(FactorSettings):
    map_width: MapWidth = 128
    neighbours: Annotated[int, Option("Shared users from whom a user without source rows borrows.", 1, 1000)] = 10


SEARCH = {"lr": Range(0.001, 0.02, log=True), "l2": Range(0.003, 0.1, log=True), "neighbours": [5, 10, 20]}
MAP_EPOCHS = 50


def train(trainer: Trainer, settings: Settings) -> DCDCSR:
    is_new = trainer.history.target.user_degree == 0
    trainer.join_products()
    history = trainer.history
    shared_users(history, "DCDCSR")
    (source, _), (target, items) = (
        factorise_by_bpr(trainer, domain, settings).table.detach().tensor_split([history.n_users]) for domain in DOMAINS
    )
    stored = trainer.remember(
        "benchmarks", lambda: {"users": benchmark_vectors(history, source, target, settings.neighbours)}
    )
    benchmarks = stored["users"].to(trainer.device)
    mapping = BenchmarkMap(target, benchmarks, hidden=settings.map_width)
    schedule = replace(settings, epochs=min(settings.epochs, MAP_EPOCHS))
    trainer.fit(mapping, RowSampler(np.flatnonzero(history.target.user_degree)), schedule, "map", "loss")
    # A user without target rows has no vector to map, and takes the benchmark itself.
    users = benchmarks.where(torch.from_numpy(is_new[:, None]).to(trainer.device), mapping.moved_users())
    model = DCDCSR(users, items, l2=settings.l2)
    return trainer.fit(model, TripleSampler(history.target, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
