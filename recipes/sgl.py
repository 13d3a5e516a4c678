"""SGL: LightGCN with contrastive learning, pre-trained and fine-tuned or on the target alone.

Wu et al., "Self-supervised Graph Learning for Recommendation", SIGIR 2021.
"""

from dataclasses import dataclass

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.sgl import SGL, Contrast
from cdrec.runs.script import main
from cdrec.training.pretraining import pretrain_users
from cdrec.training.sampling import TripleSampler
from cdrec.training.settings import (
    L2,
    ContrastWeight,
    DropRate,
    LearningRate,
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
    pretrain: Pretrain = True


def train(trainer: Trainer, settings: Settings) -> SGL:
    def build(graph: InteractionGraph) -> SGL:
        contrast = Contrast(settings.contrast_weight, settings.drop_rate, settings.temperature)
        return SGL(graph, contrast, dim=settings.dim, layers=settings.layers, l2=settings.l2)

    target = trainer.history.target
    model = build(InteractionGraph(target, trainer.device))
    if settings.pretrain:
        model.adopt_users(*pretrain_users(trainer, build, settings))
    return trainer.fit(model, TripleSampler(target), settings)


if __name__ == "__main__":
    main(__name__)
