"""Walk: random walks over all domains, with no training. The quickest strong model.

Its few weights are chosen on the validation cases, so of the training options only --valid-users has an effect.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.fusion.walk import Mixture, Walk, is_large
from cdrec.runs.script import main
from cdrec.training.search import Range
from cdrec.training.settings import Option, Prune, TrainingSettings, UseLinks, UseSource
from cdrec.training.trainer import Trainer
from cdrec.training.walk_weights import choose_mixture


@dataclass(frozen=True)
class Settings(TrainingSettings):
    steps: Annotated[int, Option("Steps from user to user.", 1, 64)] = 4
    recency: Annotated[float, Option("On a split by time, what an event counts beside the next one.", 0, 1)] = 0.7
    prune: Prune = None
    use_source: UseSource = True
    use_links: UseLinks = False


SEARCH = {"steps": [2, 3, 4, 6], "recency": Range(0.3, 1)}


def train(trainer: Trainer, settings: Settings) -> Walk:
    if not settings.use_source:
        trainer.ignore_source()
    links = trainer.use_links() if settings.use_links else None
    pruned = is_large(trainer.history) if settings.prune is None else settings.prune
    model = Walk(trainer.history, links, trainer.device, steps=settings.steps, recency=settings.recency, pruned=pruned)
    cases = [each.of_first_users(settings.valid_users) for each in trainer.cases_for(model)]
    model.mixture = Mixture.of(trainer.choose("mixture", lambda: choose_mixture(model, cases)))
    return model


if __name__ == "__main__":
    main(__name__)
