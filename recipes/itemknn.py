"""ItemKNN: the items most similar to the user's own, in the target or in both domains pooled.

Sarwar, Karypis, Konstan and Riedl, "Item-based Collaborative Filtering Recommendation Algorithms", WWW 2001.
Nothing is trained, so the training options have no effect.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.itemknn import ItemKNN, item_similarity
from cdrec.nn.sparse import packed, unpacked
from cdrec.runs.script import main
from cdrec.training.search import Range
from cdrec.training.settings import Option, TrainingSettings, UseSource
from cdrec.training.trainer import Trainer
from cdrec.training.weights import Weights


@dataclass(frozen=True)
class Settings(TrainingSettings):
    neighbours: Annotated[int, Option("Most similar items kept for each item.", 1)] = 200
    shrinkage: Annotated[float, Option("Added to the cosine's denominator, to distrust rare items.", 0)] = 30.0
    use_source: UseSource = False


SEARCH = {"neighbours": Range(20, 1000, log=True), "shrinkage": Range(1, 500, log=True)}


def train(trainer: Trainer, settings: Settings) -> ItemKNN:
    domains = DOMAINS if settings.use_source else TARGET_ONLY

    def similarity() -> Weights:
        return packed(
            item_similarity(trainer.history, domains, neighbours=settings.neighbours, shrinkage=settings.shrinkage)
        )

    return ItemKNN(domains, unpacked(trainer.remember("similarity", similarity)))


if __name__ == "__main__":
    main(__name__)
