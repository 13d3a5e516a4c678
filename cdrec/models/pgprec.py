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

    def encode(self, graph: InteractionGraph, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 8. With `lam = prompts / neighbours`, `lam * mean(prompts)` is `sum(prompts) / neighbours`."""
        assert isinstance(graph, PromptGraph)
        n_users, scale = graph.n_users, graph.scale
        per_neighbour = 1 / (graph.prompt_count + graph.adjacency.degree[:n_users]).clamp(min=1)
        neighbour_weight, prompt_weight = scale.square(), scale[:n_users] * per_neighbour
        neighbour_weight[:n_users] *= 1 - graph.prompt_count * per_neighbour
        soft = graph.soft.sum(self.soft_prompts)
        wanted, undo = torch.cat([rows, self.hard_rows]), 1 / scale[self.hard_rows]

        table, weight, prompts, scaled = self.table.index_add(0, self.tuned_rows, self.offsets), scale, None, []
        for _ in range(self.layers):
            table, taken = graph.hop(table, weight, wanted, prompts, spend=True)
            own, hard = taken.split([len(rows), len(self.hard_rows)])
            prompts = (graph.hard.sum(hard * undo).add_(soft) @ self.value_map).mul_(prompt_weight)
            weight = neighbour_weight
            scaled.append(own)
        last = take(table, rows) * weight[rows]
        if prompts is not None:
            last = last + take(prompts, rows.clamp(max=n_users - 1)) * (rows < n_users)[:, None]
        return graph.unscaled_mean([*scaled, last], rows)

    def penalty(self, rows: Tensor, first_layer: Tensor) -> Tensor:
        """Only tuned vectors can shrink: the offsets of the batch's items, and the soft prompts that every user has."""
        return l2(first_layer - self.table[rows]) + l2(self.soft_prompts[None])
