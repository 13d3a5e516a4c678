"""RP3beta: a three-step random walk that discounts popular items, in the target or in both domains pooled.

Paudel, Christoffel, Newell and Bernstein, "Updatable, Accurate, Diverse, and Scalable Recommendations for Interactive
Applications", ACM TiiS 2016. Nothing is trained, so the training options have no effect.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.data.history import DOMAINS, TARGET_ONLY
from cdrec.models.classic.itemknn import ItemKNN
from cdrec.models.classic.rp3beta import walk_similarity
from cdrec.nn.sparse import packed, unpacked
from cdrec.runs.script import main
from cdrec.training.search import Range
from cdrec.training.settings import Option, TrainingSettings, UseSource
from cdrec.training.trainer import Trainer
from cdrec.training.weights import Weights


@dataclass(frozen=True)
class Settings(TrainingSettings):
    alpha: Annotated[float, Option("The power of each step's probability.", 0, 4)] = 1.0
    beta: Annotated[float, Option("The power of a candidate's popularity that divides its weight.", 0, 4)] = 0.6
    neighbours: Annotated[int, Option("Largest weights kept from each item, and then to each.", 1)] = 100
    scale_rows: Annotated[bool, Option("Scale the weights from each item to sum to 1.")] = True
    use_source: UseSource = False


SEARCH = {
    "alpha": Range(0, 1.5),
    "beta": Range(0, 0.8),
    "neighbours": Range(30, 1000, log=True),
    "scale_rows": [True, False],
}


def train(trainer: Trainer, settings: Settings) -> ItemKNN:
    domains = DOMAINS if settings.use_source else TARGET_ONLY

    def similarity() -> Weights:
        return packed(
            walk_similarity(
                trainer.history,
                domains,
                alpha=settings.alpha,
                beta=settings.beta,
                neighbours=settings.neighbours,
                scale_rows=settings.scale_rows,
            )
        )

    return ItemKNN(domains, unpacked(trainer.remember("similarity", similarity)))


if __name__ == "__main__":
    main(__name__)
