"""Popularity: the items with the most training interactions, for everyone.

Nothing is trained, so the training options have no effect.
"""

from cdrec.models.classic.popularity import Popularity
from cdrec.runs.script import main
from cdrec.training.settings import TrainingSettings
from cdrec.training.trainer import Trainer


class Settings(TrainingSettings):
    uses_source = False  # for its scores in the target
    serves_new_users = True


def train(trainer: Trainer, settings: Settings) -> Popularity:
    return Popularity(trainer.history)


if __name__ == "__main__":
    main(__name__)
