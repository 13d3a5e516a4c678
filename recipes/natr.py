"""NATR: factorise the source, then attend to its frozen vectors of the items, or the users, that both domains have.

Gao et al., "Cross-domain Recommendation Without Sharing User-relevant Data", WWW 2019.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from cdrec.models.transfer.natr import NATR, more_shared
from cdrec.runs.script import main
from cdrec.training.factorising import FactorSettings, factorise_by_bpr
from cdrec.training.sampling import TripleSampler
from cdrec.training.search import Range
from cdrec.training.settings import Option
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(FactorSettings):
    target_l2: Annotated[float, Option("Weight of the squared norm of the batch's target vectors.", 0)] = 0.003
    max_history: Annotated[int, Option("Most source vectors that one user or item attends to.", 1, 1000)] = 50
    shared: Annotated[
        Literal["auto", "items", "users"], Option("Whose source vectors are read. auto: those in more target rows.")
    ] = "auto"

    serves_new_users = False


SEARCH = {
    "lr": Range(0.001, 0.02, log=True),
    "l2": Range(0.003, 0.1, log=True),
    "target_l2": Range(0.0003, 0.03, log=True),
}


def train(trainer: Trainer, settings: Settings) -> NATR:
    history = trainer.history
    shared = more_shared(history, ("items", "users") if settings.shared == "auto" else (settings.shared,))
    source = factorise_by_bpr(trainer, "source", settings).table.detach()
    model = NATR(history, source, shared, max_history=settings.max_history, l2=settings.target_l2)
    return trainer.fit(model, TripleSampler(history.target, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
