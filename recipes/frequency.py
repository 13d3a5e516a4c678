"""Frequency: the user's own most frequent items, then recent popularity. The baseline for repeat purchases.

On a dataset without repeats it is recent popularity alone. Nothing is trained, so the training options have no effect.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.classic.frequency import Frequency
from cdrec.runs.script import main
from cdrec.training.search import Range
from cdrec.training.settings import Option, TrainingSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    recent_share: Annotated[
        float, Option("On a temporal split, the latest share of the events that is recent.", 0, 1)
    ] = 0.1

    uses_source = False
    serves_new_users = True


SEARCH = {"recent_share": Range(0.01, 1, log=True)}


def train(trainer: Trainer, settings: Settings) -> Frequency:
    return Frequency(trainer.history, settings.recent_share)


if __name__ == "__main__":
    main(__name__)
