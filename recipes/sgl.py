"""SGL: LightGCN with contrastive learning, pre-trained and fine-tuned or on the target alone.

Wu et al., "Self-supervised Graph Learning for Recommendation", SIGIR 2021.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.lightgcn import LightGCN
from cdrec.models.graph.sgl import SGL, Augmentation, Contrast, Negatives
from cdrec.runs.script import main
from cdrec.training.pretraining import pretrain
from cdrec.training.sampling import TripleSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    L2,
    ContrastWeight,
    DropRate,
    LearningRate,
    Option,
    Pretrain,
    PretrainingSettings,
    Temperature,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(PretrainingSettings):
    lr: LearningRate = 0.01
    l2: L2 = 0.01
    contrast_weight: ContrastWeight = 0.02
    drop_rate: DropRate = 0.1
    temperature: Temperature = 0.2
    augmentation: Annotated[Augmentation, Option("A view drops edges, nodes, or other edges at each layer.")] = "edge"
    contrast_against: Annotated[Negatives, Option("Contrast a node with those of the batch, or with all.")] = "batch"
    pretrain: Pretrain = True


SEARCH = {
    "lr": Range(0.002, 0.03, log=True),
    "l2": Range(0.0001, 0.03, log=True),
    "contrast_weight": Range(0.002, 0.1, log=True),
}


def train(trainer: Trainer, settings: Settings) -> SGL:
    def build(graph: InteractionGraph) -> SGL:
        contrast = Contrast(
            settings.contrast_weight,
            settings.drop_rate,
            settings.temperature,
            settings.augmentation,
            settings.contrast_against,
        )
        return SGL(graph, LightGCN(settings.layers), contrast, dim=settings.dim, l2=settings.l2)

    if settings.pretrain:
        trainer.join_products()
    target = trainer.history.target
    model = build(InteractionGraph(target, trainer.device))
    if settings.pretrain:
        model.adopt(pretrain(trainer, build, settings, "SGL"))
    return trainer.fit(model, TripleSampler(target), settings)


if __name__ == "__main__":
    main(__name__)
