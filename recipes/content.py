"""Content: the items most like the user's own, by text, attributes and vectors. The baseline for new items.

It reads no other user's events. Nothing is trained, so the training options have no effect.
"""

from dataclasses import dataclass

from cdrec.errors import CdrecError
from cdrec.models.classic.content import ContentBased
from cdrec.runs.script import main
from cdrec.training.content import required_content
from cdrec.training.settings import TrainingSettings, UseContent, UseSource
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    use_content: UseContent = True
    use_source: UseSource = True


def train(trainer: Trainer, settings: Settings) -> ContentBased:
    if not settings.use_content:
        raise CdrecError("Without content, this model has nothing to read. The baseline is then popularity.")
    if not settings.use_source:
        trainer.ignore_source()
    return ContentBased(trainer.history, required_content(trainer), trainer.device)


if __name__ == "__main__":
    main(__name__)
