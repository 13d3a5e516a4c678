"""PGPRec: pre-train on the source, freeze, and tune graph prompts on the target.

"Contrastive Graph Prompt-tuning for Cross-domain Recommendation". docs/models.md lists how we fill the paper's gaps.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from torch import Tensor

from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.hard_prompts import PromptRanking, choose_hard_prompts, cooccurrence_links
from cdrec.models.lightgcn import LightGCN
from cdrec.models.pgprec import PGPRec, frozen_encoder
from cdrec.models.sgl import Contrast, ContrastOnly
from cdrec.runs.script import main
from cdrec.training.pretraining import pretrain_users
from cdrec.training.sampling import TripleSampler
from cdrec.training.settings import (
    L2,
    ContrastWeight,
    DropRate,
    LearningRate,
    Option,
    PretrainingSettings,
    PretrainRate,
    Temperature,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(PretrainingSettings):
    lr: LearningRate = 0.03
    pretrain_lr: PretrainRate = 0.003
    l2: L2 = 0.01
    contrast_weight: ContrastWeight = 0.005
    drop_rate: DropRate = 0.1
    temperature: Temperature = 0.2
    pretrain_loss: Annotated[Literal["contrast", "bpr"], Option("Objective on the source domain.")] = "contrast"
    user_norm: Annotated[float, Option("Mean length of the frozen user vectors.", 0.001)] = 2.0
    hard_prompts: Annotated[int, Option("Most hard prompts of a user.", 0)] = 5
    soft_prompts: Annotated[int, Option("Soft prompts, shared by all users.", 0, 100)] = 3
    prompt_ranking: Annotated[PromptRanking, Option("Rank candidates by equation 9, or by their number of links.")] = (
        "dot"
    )
    cooccurrence: Annotated[bool, Option("Link items by training co-occurrence even if the dataset has links.")] = False
    tune: Annotated[Literal["prompts", "items"], Option("Tune the hard-prompt items, or every target item.")] = (
        "prompts"
    )


def train(trainer: Trainer, settings: Settings) -> PGPRec:
    target = trainer.history.target
    contrast = Contrast(settings.contrast_weight, settings.drop_rate, settings.temperature)

    def source_model(graph: InteractionGraph) -> LightGCN:
        if settings.pretrain_loss == "bpr":
            return LightGCN(graph, dim=settings.dim, layers=settings.layers, l2=settings.l2)
        return ContrastOnly(graph, contrast, dim=settings.dim, layers=settings.layers, l2=0)

    users, vectors = pretrain_users(trainer, source_model, settings, ranks=settings.pretrain_loss == "bpr")
    encoder = frozen_encoder(
        InteractionGraph(target, trainer.device), users, vectors, settings.layers, settings.user_norm
    )

    def choose_prompts() -> dict[str, Tensor]:
        if settings.hard_prompts and trainer.has_links and not settings.cooccurrence:
            links = trainer.use_links()
        else:
            links = cooccurrence_links(target)
            trainer.labels += ["co-occurrence prompts"] if settings.hard_prompts else []
        _, items = encoder.encode_all()
        return choose_hard_prompts(target, links, items, settings.hard_prompts, settings.prompt_ranking)

    prompts = trainer.remember("prompts", choose_prompts)
    graph = PromptGraph(target, trainer.device, prompts["user"].numpy(), prompts["item"].numpy(), settings.soft_prompts)
    model = PGPRec(encoder, graph, contrast, tune_items=settings.tune == "items", l2=settings.l2)
    return trainer.fit(model, TripleSampler(target), settings, "tune")


if __name__ == "__main__":
    main(__name__)
