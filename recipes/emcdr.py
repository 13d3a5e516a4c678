"""EMCDR: factorise each domain, then map source vectors to the target for users who are new there.

Man, Shen, Jin and Cheng, "Cross-Domain Recommendation: An Embedding and Mapping Approach", IJCAI 2017.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from cdrec.data.history import Domain
from cdrec.errors import CdrecError
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.transfer.emcdr import EMCDR, Mapped
from cdrec.runs.script import main
from cdrec.training.holdouts import stopping_cases
from cdrec.training.sampling import RowSampler, TripleSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, Dim, LearningRate, Option, TrainingSettings, TrainNegatives
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.005
    dim: Dim = 64
    l2: L2 = 0.03
    train_negatives: TrainNegatives = 4
    map_width: Annotated[int, Option("The map's hidden layer. 0 makes the map a matrix.", 0, 4096)] = 128
    map_batch_size: Annotated[int, Option("Users in a step of the map.", 1)] = 100
    map_users: Annotated[Mapped, Option("Map the users without target rows, or all that the source knows.")] = "cold"

    needs_source = True


SEARCH = {"lr": Range(0.001, 0.02, log=True), "l2": Range(0.003, 0.1, log=True), "map_width": [0, 128]}


def train(trainer: Trainer, settings: Settings) -> EMCDR:
    history = trainer.history
    shared = np.flatnonzero((history.source.user_degree > 0) & (history.target.user_degree > 0))
    if not len(shared):
        raise CdrecError("EMCDR needs users with training rows in both domains.")

    def factorise(domain: Domain) -> BPRMF:
        """Validation can stop this stage only if its users have rows in the domain."""
        validates = domain == "target" and not history.protocol.holds_out_users
        cases = None if validates else stopping_cases(history, domain, trainer.rng)
        sampler = TripleSampler((cases.history if cases else history)[domain], settings.train_negatives)
        model = BPRMF(history, (domain,), dim=settings.dim, l2=settings.l2)
        return trainer.fit(model, sampler, settings, domain, [cases] if cases else None)

    source = factorise("source")
    target = factorise("target")
    model = EMCDR(history, source, target, hidden=settings.map_width, mapped=settings.map_users)
    maps_most = history.protocol.holds_out_users or settings.map_users == "all"
    schedule = replace(settings, batch_size=settings.map_batch_size)
    return trainer.fit(model, RowSampler(shared), schedule, "map", None if maps_most else "loss")


if __name__ == "__main__":
    main(__name__)
