"""NGCF: graph layers with learned matrices, on the target alone or after pre-training.

Wang, He, Wang, Feng and Chua, "Neural Graph Collaborative Filtering", SIGIR 2019.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.graph_model import GraphModel
from cdrec.models.graph.ngcf import NGCF, ReleasedNGCF
from cdrec.runs.script import main
from cdrec.training.pretraining import pretrain
from cdrec.training.sampling import TripleSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, Dropout, LearningRate, Option, Patience, Pretrain, PretrainingSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(PretrainingSettings):
    patience: Patience = 25  # validation climbs slowly, with long plateaus
    lr: LearningRate = 0.003
    l2: L2 = 0.003
    dropout: Dropout = 0.1
    node_dropout: Annotated[float, Option("Share of the adjacency's entries dropped in training.", 0, 0.99)] = 0.0
    layer: Annotated[Literal["paper", "code"], Option("The layer of the paper, or of the authors' code.")] = "paper"
    pretrain: Pretrain = False


SEARCH = {"lr": Range(0.002, 0.02, log=True), "l2": Range(0.001, 0.03, log=True), "dropout": Range(0, 0.4)}


def train(trainer: Trainer, settings: Settings) -> GraphModel:
    def build(graph: InteractionGraph) -> GraphModel:
        kind = NGCF if settings.layer == "paper" else ReleasedNGCF
        encoder = kind(settings.layers, settings.dim, dropout=settings.dropout, node_dropout=settings.node_dropout)
        return GraphModel(graph, encoder, dim=settings.dim, l2=settings.l2)

    if settings.pretrain:
        trainer.join_products()
    target = trainer.history.target
    name = "ngcf" if settings.layer == "paper" else "released ngcf"
    model = build(InteractionGraph(target, trainer.device))
    trainer.labels += [] if settings.layer == "paper" else ["authors' layer"]
    if settings.pretrain:
        model.adopt(pretrain(trainer, build, settings, f"{name} with BPR"))
    return trainer.fit(model, TripleSampler(target), settings)


if __name__ == "__main__":
    main(__name__)
