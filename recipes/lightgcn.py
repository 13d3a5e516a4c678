"""LightGCN: linear graph propagation, on the target alone or after pre-training.

He et al., "LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation", SIGIR 2020.
"""

from dataclasses import dataclass

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.lightgcn import LightGCN
from cdrec.runs.script import main
from cdrec.training.pretraining import pretrain_users
from cdrec.training.sampling import TripleSampler
from cdrec.training.settings import L2, LearningRate, Pretrain, PretrainingSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(PretrainingSettings):
    lr: LearningRate = 0.01
    l2: L2 = 0.003
    pretrain: Pretrain = False


def train(trainer: Trainer, settings: Settings) -> LightGCN:
    def build(graph: InteractionGraph) -> LightGCN:
        return LightGCN(graph, dim=settings.dim, layers=settings.layers, l2=settings.l2)

    target = trainer.history.target
    model = build(InteractionGraph(target, trainer.device))
    if settings.pretrain:
        model.adopt_users(*pretrain_users(trainer, build, settings))
    return trainer.fit(model, TripleSampler(target), settings)


if __name__ == "__main__":
    main(__name__)
