"""LightGCN: linear graph propagation, on the target alone or after pre-training.

He et al., "LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation", SIGIR 2020.
"""

from dataclasses import dataclass

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.graph_model import GraphModel
from cdrec.models.graph.lightgcn import LightGCN
from cdrec.runs.script import main
from cdrec.training.pretraining import pretrain
from cdrec.training.sampling import TripleSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, LearningRate, Pretrain, PretrainingSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(PretrainingSettings):
    lr: LearningRate = 0.01
    l2: L2 = 0.003
    pretrain: Pretrain = False


SEARCH = {"lr": Range(0.002, 0.03, log=True), "l2": Range(0.0001, 0.03, log=True), "layers": [2, 3, 4]}


def train(trainer: Trainer, settings: Settings) -> GraphModel:
    def build(graph: InteractionGraph) -> GraphModel:
        return GraphModel(graph, LightGCN(settings.layers), dim=settings.dim, l2=settings.l2)

    if settings.pretrain:
        trainer.join_products()
    target = trainer.history.target
    model = build(InteractionGraph(target, trainer.device))
    if settings.pretrain:
        model.adopt(pretrain(trainer, build, settings, "lightgcn with BPR"))
    return trainer.fit(model, TripleSampler(target), settings)


if __name__ == "__main__":
    main(__name__)
