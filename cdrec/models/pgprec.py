"""PGPRec: a frozen LightGCN encoder, adapted to the target by prompts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.layers import table, take
from cdrec.models.lightgcn import LightGCN
from cdrec.models.losses import l2
from cdrec.models.sgl import SGL, Contrast


def frozen_encoder(graph: InteractionGraph, users: Tensor, vectors: Tensor, layers: int, user_norm: float) -> LightGCN:
    """The target's encoder, from the pre-trained `vectors` of `users`.

    InfoNCE sees only directions, so one factor brings the vectors to a mean length of `user_norm`. A user whom the
    source lacks gets a random vector of that length, which still tells that user's items apart from others. An item
    gets the normalised sum of its users' vectors.
    """
    encoder = LightGCN(graph, dim=vectors.shape[1], layers=layers, l2=0).requires_grad_(False)
    encoder.users.copy_(F.normalize(encoder.users) * user_norm)
    encoder.adopt_users(users, vectors * user_norm / vectors.norm(dim=1).mean())
    encoder.to(graph.device)
    encoder.table[graph.n_users :] = graph.smooth(encoder.table)[graph.n_users :]
    return encoder


class PGPRec(SGL):
    """Tunes an offset for each hard-prompt item (or for every item), the soft prompts and `P_V`. Nothing else."""

    def __init__(
        self, encoder: LightGCN, graph: PromptGraph, contrast: Contrast, *, tune_items: bool, l2: float
    ) -> None:
        dim = encoder.table.shape[1]
        super().__init__(graph, contrast, dim=dim, layers=encoder.layers, l2=l2)
        self.table = encoder.table
        self.hard_rows = torch.from_numpy(graph.hard_items + graph.n_users).to(graph.device)
        self.tuned_rows = (
            torch.arange(graph.n_users, graph.n_nodes, device=graph.device) if tune_items else self.hard_rows
        )
        self.offsets = nn.Parameter(torch.zeros(len(self.tuned_rows), dim))
        self.soft_prompts = table(graph.n_soft, dim)
        self.value_map = nn.Parameter(torch.eye(dim))

    def encode(self, graph: InteractionGraph, rows: Tensor) -> Tensor:
        assert isinstance(graph, PromptGraph)
        # With lam = prompts / neighbours, lam * mean(prompts) is sum(prompts) / neighbours.
        prompt_weight = 1 / (graph.prompt_count + graph.adjacency.degree[: graph.n_users]).clamp(min=1)
        kept = graph.scale.clone()
        kept[: graph.n_users] *= 1 - graph.prompt_count * prompt_weight
        soft = graph.soft.sum(self.soft_prompts)
        total = layer = self.table.index_add(0, self.tuned_rows, self.offsets)
        for _ in range(self.layers):
            prompts = (graph.hard.sum(take(layer, self.hard_rows)) + soft) @ self.value_map
            layer = graph.adjacency.sum(layer * graph.scale).mul_(kept)
            layer[: graph.n_users].addcmul_(prompts, prompt_weight)
            total = total + layer
        return take(total, rows) / (self.layers + 1)

    def penalty(self, rows: Tensor) -> Tensor:
        """Only tuned vectors can shrink: the offsets of the batch's items, and the soft prompts that every user has."""
        offsets = torch.zeros_like(self.table).index_add_(0, self.tuned_rows, self.offsets)
        return l2(take(offsets, rows)) + l2(self.soft_prompts[None])
