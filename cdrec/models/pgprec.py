"""PGPRec: a frozen graph encoder, adapted to the target by prompts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.encoder import Encoder, Prompts, View
from cdrec.models.gat import GAT
from cdrec.models.graph_model import GraphModel, Pretrained
from cdrec.models.layers import table
from cdrec.models.lightgcn import LightGCN
from cdrec.models.losses import l2
from cdrec.models.ngcf import NGCF
from cdrec.models.products import linear
from cdrec.models.sgl import SGL, Contrast


def new_encoder(name: str, layers: int, dim: int) -> Encoder:
    return LightGCN(layers) if name == "lightgcn" else {"ngcf": NGCF, "gat": GAT}[name](layers, dim)


def freeze(
    graph: InteractionGraph, encoder: Encoder, pretrained: Pretrained | None, *, dim: int, user_norm: float
) -> GraphModel:
    """The target's frozen model.

    Under LightGCN, which is linear, InfoNCE leaves the scale arbitrary, so one factor brings the pre-trained vectors
    to a mean length of `user_norm`. Other encoders need the length that they were trained on. A user without a vector
    gets a random one of that length, which still tells that user's items apart from others. An item gets the
    normalised sum of its users' vectors.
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


class PGPRec(SGL):
    """Tunes an offset for each hard-prompt item (or for every item), the soft prompts and `P_V`. Nothing else."""

    def __init__(
        self, frozen: GraphModel, graph: PromptGraph, contrast: Contrast, *, tune_items: bool, l2: float
    ) -> None:
        dim = frozen.table.shape[1]
        super().__init__(graph, frozen.encoder, contrast, dim=dim, l2=l2)
        self.table = frozen.table
        self.hard_rows = torch.from_numpy(graph.hard_items + graph.n_users).to(graph.device)
        self.tuned_rows = (
            torch.arange(graph.n_users, graph.n_nodes, device=graph.device) if tune_items else self.hard_rows
        )
        self.offsets = nn.Parameter(torch.zeros(len(self.tuned_rows), dim))
        self.soft_prompts = table(graph.n_soft, dim)
        self.value_map = nn.Parameter(torch.eye(dim))

    def encode(self, view: View, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 8. With `lam = prompts / neighbours`, `lam * mean(prompts)` is `sum(prompts) / neighbours`."""
        (graph,) = view
        assert isinstance(graph, PromptGraph)
        per_neighbour = 1 / (graph.prompt_count + graph.adjacency.degree[: graph.n_users]).clamp(min=1)
        keep = F.pad(1 - graph.prompt_count * per_neighbour, (0, 0, 0, graph.interactions.n_items), value=1)
        soft = graph.soft.sum(self.soft_prompts)

        def message(hard: Tensor) -> Tensor:
            return linear(graph.hard.sum(hard).add_(soft), self.value_map.T).mul_(per_neighbour)

        first_layer = self.table.index_add(0, self.tuned_rows, self.offsets)
        return self.encoder(view, first_layer, rows, Prompts(keep, self.hard_rows, message))

    def penalty(self, rows: Tensor, output: Tensor, first_layer: Tensor) -> Tensor:
        """Only tuned vectors can shrink: the offsets of the batch's items, and the soft prompts that every user has."""
        return l2(first_layer - self.table[rows]) + l2(self.soft_prompts[None])
