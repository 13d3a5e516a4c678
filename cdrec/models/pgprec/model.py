"""PGPRec: a frozen graph encoder, adapted to the target by prompts."""

from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.base import Reason
from cdrec.models.graph.encoder import Encoded, Encoder, Prompts, Request
from cdrec.models.graph.gat import GAT
from cdrec.models.graph.graph_model import GraphModel, Pretrained
from cdrec.models.graph.lightgcn import LightGCN
from cdrec.models.graph.ngcf import NGCF
from cdrec.models.graph.sgl import SGL, Contrast
from cdrec.models.layers import table, take
from cdrec.models.losses import l2
from cdrec.models.pgprec.linear_prompts import DEPTHS, encode_linearly
from cdrec.nn.linear import linear


def new_encoder(name: str, layers: int, dim: int) -> Encoder:
    return LightGCN(layers) if name == "lightgcn" else {"ngcf": NGCF, "gat": GAT}[name](layers, dim)


def freeze(
    graph: InteractionGraph, encoder: Encoder, pretrained: Pretrained | None, *, dim: int, user_norm: float
) -> GraphModel:
    """Build the target's frozen model, from pre-trained weights or random ones.

    Under LightGCN, which is linear, InfoNCE leaves the scale arbitrary, so one factor brings the pre-trained vectors to
    a mean length of `user_norm`. Other encoders need the length that they were trained on. A user without a vector gets
    a random one of that length, which still tells that user's items apart from others. An item gets the normalised sum
    of its users' vectors.
    """
    if pretrained and not isinstance(encoder, LightGCN):
        user_norm = pretrained.vectors.norm(dim=1).mean().item()
    model = GraphModel(graph, encoder, dim=dim, l2=0).requires_grad_(False)
    model.users.copy_(F.normalize(model.users) * user_norm)
    if pretrained:
        model.adopt(pretrained._replace(vectors=pretrained.vectors * user_norm / pretrained.vectors.norm(dim=1).mean()))
    model.to(graph.device)
    model.table[graph.n_users :] = graph.smooth(model.table)[graph.n_users :]
    return model


class PromptRates(NamedTuple):
    """The learning rates of what all users share. Every step moves these, and an item's offset only some."""

    value_map: float
    soft: float


class PGPRec(SGL):
    """Prompt tuning of a frozen graph encoder, with SGL's loss. At every layer a user's aggregate becomes

        (1 - lam) * aggregate + lam * mean(hard and soft prompts) P_V
        lam = prompts / (prompts + items)

    It tunes an offset for each hard-prompt item (or for every item), the soft prompts and `P_V`. Nothing else.
    """

    replayable = True

    def __init__(
        self,
        frozen: GraphModel,
        graph: PromptGraph,
        contrast: Contrast,
        *,
        tune_items: bool,
        l2: float,
        rates: PromptRates | None = None,
    ) -> None:
        dim = frozen.table.shape[1]
        super().__init__(graph, frozen.encoder, contrast, dim=dim, l2=l2)
        self.table = frozen.table
        self.hard_rows = torch.from_numpy(graph.hard_items + graph.n_users).to(graph.device)
        self.tuned_items = np.arange(graph.interactions.n_items) if tune_items else graph.hard_items
        self.tuned_rows = torch.from_numpy(self.tuned_items + graph.n_users).to(graph.device)
        self.offset_of_node = self.tuned_rows.new_full([graph.n_nodes], -1)
        self.offset_of_node[self.tuned_rows] = torch.arange(len(self.tuned_rows), device=graph.device)
        self.rates = rates
        self.key = object()  # of what the graphs keep for this model
        self.offsets = nn.Parameter(torch.zeros(len(self.tuned_rows), dim))
        self.soft_prompts = table(graph.n_soft, dim)
        self.value_map = nn.Parameter(torch.eye(dim))

    def own_rates(self) -> list[tuple[list[Tensor], float]]:
        return [([self.value_map], self.rates.value_map), ([self.soft_prompts], self.rates.soft)] if self.rates else []

    def encode(self, *requests: Request) -> list[Encoded]:
        graphs = [cast(PromptGraph, graph) for (graph,), _ in requests]
        rows = [rows for _, rows in requests]
        if isinstance(self.encoder, LightGCN) and self.encoder.layers in DEPTHS and len(self.offsets):
            return encode_linearly(self, graphs, rows)
        return list(map(self.encode_plainly, graphs, rows, strict=True))

    def encode_plainly(self, graph: PromptGraph, rows: Tensor) -> Encoded:
        """Encode some rows with the prompts' message added at every layer (the paper's equation 8).

        With `lam = prompts / neighbours`, `lam * mean(prompts)` is `sum(prompts) / neighbours`.
        """

        def message(hard: Tensor) -> Tensor:
            return self.mapped(graph.hard.sum(hard) + graph.soft.sum(self.soft_prompts)) * graph.per_neighbour

        first_layer = self.table.index_add(0, self.tuned_rows, self.offsets)
        return self.encoder([graph], first_layer, rows, Prompts(graph.gathered_share, self.hard_rows, message))

    def mapped(self, prompts: Tensor) -> Tensor:
        return linear(prompts, self.value_map.T)

    def penalty(self, rows: Tensor, output: Tensor, first_layer: Tensor) -> Tensor:
        """The L2 penalty on tuned vectors: the offsets of the batch's items, and the soft prompts."""
        return l2(first_layer - take(self.table, rows)) + l2(self.soft_prompts[None])

    def explain(self, domain: Domain, history: History, user: int, items: np.ndarray) -> list[Reason]:
        """The user's prompts, each with its share of what the user gathers at a layer."""
        graph = cast(PromptGraph, self.graph)
        share = graph.per_neighbour[user].item()
        hard = graph.prompt_item[graph.prompt_user == user]
        reasons = [Reason("hard prompt", share, item + history.source.n_items) for item in hard.tolist()]
        return reasons + [Reason(f"{graph.n_soft} soft prompts", share * graph.n_soft)] * bool(graph.n_soft)
