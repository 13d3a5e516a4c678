"""PGPRec: pre-train on the source, freeze, and tune graph prompts on the target.

"Contrastive Graph Prompt-tuning for Cross-domain Recommendation". docs/models.md lists our departures, and the options
that give the paper's form.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import torch
from torch import Tensor

from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.graph.graph_model import GraphModel
from cdrec.models.graph.sgl import Contrast, ContrastOnly
from cdrec.models.pgprec.hard_prompts import (
    PromptRanking,
    choose_hard_prompts,
    cooccurrence_links,
    prompts_from_source_neighbours,
)
from cdrec.models.pgprec.model import PGPRec, PromptRates, freeze, new_encoder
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
    PaperLinks,
    PretrainingSettings,
    Role,
    Temperature,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(PretrainingSettings):
    lr: LearningRate = 0.015
    l2: L2 = 0.003
    contrast_weight: ContrastWeight = 0.015
    drop_rate: DropRate = 0.1
    temperature: Temperature = 0.2
    encoder: Annotated[Literal["lightgcn", "ngcf", "gat"], Option("The graph encoder.")] = "lightgcn"
    pretrain: Annotated[
        bool, Option("Freeze an encoder trained on the source, and not a random one.", role=Role.SOURCE_SWITCH)
    ] = True
    pretrain_loss: Annotated[
        Literal["contrast", "bpr"], Option("Objective on the source domain.", role=Role.PRETRAINING)
    ] = "bpr"
    pretrain_l2: Annotated[float, Option("As --l2, for BPR on the source domain.", 0, role=Role.PRETRAINING)] = 0.01
    user_norm: Annotated[float, Option("Mean length of the frozen user vectors, under LightGCN.", 0.001)] = 2.0
    hard_prompts: Annotated[int, Option("Most hard prompts of a user.", 0)] = 15
    soft_prompts: Annotated[int, Option("Soft prompts, shared by all users.", 0, 100)] = 3
    prompt_ranking: Annotated[PromptRanking, Option("Rank candidates by equation 9, or by their number of links.")] = (
        "links"
    )
    new_user_prompts: Annotated[
        int, Option("Hard prompts of a user without target items, from neighbours in the source.", 0)
    ] = 5
    value_lr_factor: Annotated[float, Option("The learning rate of P_V, as a multiple of --lr.", 0)] = 0.3
    soft_lr_factor: Annotated[float, Option("The learning rate of the soft prompts, likewise.", 0)] = 0.3
    use_links: PaperLinks = None
    cooccurrence: Annotated[bool, Option("Link items by training co-occurrence even if the dataset has links.")] = False
    tune: Annotated[Literal["prompts", "items"], Option("Tune the hard-prompt items, or every target item.")] = (
        "prompts"
    )


# It covers the paper's ranges, and the smaller weights that validate better.
SEARCH = {
    "lr": Range(0.0001, 0.05, log=True),
    "l2": [0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1],
    "contrast_weight": [0, 0.005, 0.015, 0.03, 0.1, 0.3, 1],
    "temperature": Range(0.1, 1),
    "drop_rate": Range(0, 0.9),
    "dim": [16, 32, 64, 128, 256],
    "user_norm": Range(0.5, 4, log=True),
    "value_lr_factor": Range(0.003, 1, log=True),
    "soft_lr_factor": Range(0.003, 1, log=True),
}


def train(trainer: Trainer, settings: Settings) -> PGPRec:
    if settings.pretrain:
        trainer.join_products()
    target = trainer.history.target
    may_use_links = trainer.may_use_links(settings.use_links, settings.cooccurrence)
    contrast = Contrast(settings.contrast_weight, settings.drop_rate, settings.temperature)

    def source_model(graph: InteractionGraph) -> GraphModel:
        encoder = new_encoder(settings.encoder, settings.layers, settings.dim)
        dim = settings.dim
        if settings.pretrain_loss == "bpr":
            return GraphModel(graph, encoder, dim=dim, l2=settings.pretrain_l2)
        return ContrastOnly(graph, encoder, dim=dim, drop_rate=settings.drop_rate, temperature=settings.temperature)

    ranks = settings.pretrain_loss == "bpr"
    objective = f"{settings.encoder} with {'BPR' if ranks else 'InfoNCE'}"
    pretrained = pretrain(trainer, source_model, settings, objective, ranks) if settings.pretrain else None
    encoder = new_encoder(settings.encoder, settings.layers, settings.dim)
    plain_graph = InteractionGraph(target, trainer.device)
    frozen = freeze(plain_graph, encoder, pretrained, dim=settings.dim, user_norm=settings.user_norm)

    def choose_prompts(frozen: GraphModel) -> dict[str, Tensor]:
        if settings.hard_prompts and may_use_links and trainer.has_links:
            links = trainer.use_links()
        else:
            links = cooccurrence_links(target)
            trainer.labels += ["co-occurrence prompts"] if settings.hard_prompts else []
        _, items = frozen.encode_all()
        chosen = choose_hard_prompts(target, links, items, settings.hard_prompts, settings.prompt_ranking)
        if not (settings.pretrain and settings.hard_prompts):
            return chosen
        of_new_users = prompts_from_source_neighbours(trainer.history, settings.new_user_prompts)
        return {name: torch.cat([chosen[name], of_new_users[name]]) for name in chosen}

    prompts = trainer.remember("prompts", partial(choose_prompts, frozen))
    graph = PromptGraph(target, trainer.device, prompts["user"].numpy(), prompts["item"].numpy(), settings.soft_prompts)
    rates = PromptRates(settings.lr * settings.value_lr_factor, settings.lr * settings.soft_lr_factor)
    model = PGPRec(frozen, graph, contrast, tune_items=settings.tune == "items", l2=settings.l2, rates=rates)
    del pretrained, frozen, plain_graph  # or their memory would be held throughout tuning
    return trainer.fit(model, TripleSampler(target), settings, "tune")


if __name__ == "__main__":
    main(__name__)
