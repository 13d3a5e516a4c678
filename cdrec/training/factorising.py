"""The first stages of recipes that fit each domain alone, and then carry users from one to the other."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdrec.data.history import Domain, History
from cdrec.errors import CdrecError
from cdrec.models.base import Model
from cdrec.models.classic.bprmf import BPRMF
from cdrec.training.holdouts import stopping_cases
from cdrec.training.sampling import TripleSampler
from cdrec.training.settings import L2, Dim, LearningRate, TrainingSettings, TrainNegatives
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class FactorSettings(TrainingSettings):
    """The settings of recipes that start from BPRMF."""

    lr: LearningRate = 0.005
    dim: Dim = 64
    l2: L2 = 0.03
    train_negatives: TrainNegatives = 4

    needs_source = True


def shared_users(history: History, model: str) -> np.ndarray:
    """The users with training rows in both domains, without whom `model` cannot be trained."""
    if not len(history.shared_users):
        raise CdrecError(f"{model} needs users with training rows in both domains.")
    return history.shared_users


def rows_of_users(history: History, domain: Domain, users: np.ndarray, negatives: int) -> TripleSampler:
    """A sampler of only these users' rows."""
    return TripleSampler(history[domain].select(np.isin(history[domain].user, users)), negatives)


def factorise[AnyModel: Model](
    trainer: Trainer, domain: Domain, build: Callable[[Domain], AnyModel], settings: TrainingSettings, negatives: int
) -> AnyModel:
    """Train a model on one domain, as a stage of that name.

    Validation can stop it only if its users have rows in the domain. Otherwise some rows are set aside, except in a
    refit, which knows its epochs.
    """
    history = trainer.history
    validates = domain == "target" and not history.protocol.holds_out_users
    cases = None if validates or trainer.refit_epochs else stopping_cases(history, domain, trainer.rng)
    sampler = TripleSampler((cases.history if cases else history)[domain], negatives)
    return trainer.fit(build(domain), sampler, settings, domain, [cases] if cases else None)


def factorise_by_bpr(trainer: Trainer, domain: Domain, settings: FactorSettings) -> BPRMF:
    def build(domain: Domain) -> BPRMF:
        return BPRMF(trainer.history, (domain,), dim=settings.dim, l2=settings.l2)

    return factorise(trainer, domain, build, settings, settings.train_negatives)
