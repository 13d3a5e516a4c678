"""PGPRec: a frozen graph encoder, adapted to the target by prompts."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.prompts import PromptGraph
from cdrec.models.encoder import Encoder, Prompts, View
from cdrec.models.gat import GAT
from cdrec.models.graph_model import GraphModel, Pretrained
from cdrec.models.layers import table, take
from cdrec.models.lightgcn import LightGCN, mean_of_layers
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


class _FrozenSums(NamedTuple):
    users: Tensor  # their scaled layer 0
    first: Tensor  # what they gather from the items' layer 0, without offsets
    second: Tensor  # and from the items' layer 1
    hard: tuple[Tensor, Tensor]  # the hard prompts in those two layers
    prompts: Tensor  # each user's sum of the latter

    @classmethod
    def of(cls, graph: PromptGraph, frozen: Tensor, hard_rows: Tensor) -> "_FrozenSums":
        users, items = (frozen * graph.scale).tensor_split([graph.n_users])
        hard = frozen[hard_rows], graph.users_of_hard.sum(users) * graph.scale[hard_rows]
        return cls(
            users.clone(), graph.items_of_users.sum(items), graph.round_trip(users), hard, graph.hard.sum(hard[1])
        )


class PGPRec(SGL):
    """Tunes an offset for each hard-prompt item (or for every item), the soft prompts and `P_V`. Nothing else."""

    replayable = True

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
        self.tune_items, self.offset_of_node = tune_items, self.tuned_rows.new_full([graph.n_nodes], -1)
        self.offset_of_node[self.tuned_rows] = torch.arange(len(self.tuned_rows), device=graph.device)
        self._frozen: WeakKeyDictionary[PromptGraph, _FrozenSums] = WeakKeyDictionary()
        self.offsets = nn.Parameter(torch.zeros(len(self.tuned_rows), dim))
        self.soft_prompts = table(graph.n_soft, dim)
        self.value_map = nn.Parameter(torch.eye(dim))

    def encode(self, view: View, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 8. With `lam = prompts / neighbours`, `lam * mean(prompts)` is `sum(prompts) / neighbours`."""
        (graph,) = view
        assert isinstance(graph, PromptGraph)
        if isinstance(self.encoder, LightGCN) and self.encoder.layers:
            return self._encode_linearly(graph, rows)
        keep, soft = F.pad(graph.items_share, (0, 0, 0, graph.interactions.n_items), value=1), self.soft_prompts

        def message(hard: Tensor) -> Tensor:
            return self._mapped(graph.hard.sum(hard) + graph.soft.sum(soft)) * graph.per_neighbour

        first_layer = self.table.index_add(0, self.tuned_rows, self.offsets)
        return self.encoder(view, first_layer, rows, Prompts(keep, self.hard_rows, message))

    def _mapped(self, prompts: Tensor) -> Tensor:
        return linear(prompts, self.value_map.T)

    def _encode_linearly(self, graph: PromptGraph, rows: Tensor) -> tuple[Tensor, Tensor]:
        """On the users' scaled layers, as `LightGCN` does. What follows from the frozen table alone is kept."""
        if (frozen := self._frozen.get(graph)) is None:
            frozen = self._frozen[graph] = _FrozenSums.of(graph, self.table, self.hard_rows)
        of_items, of_prompts = graph.items_share * graph.user_scale.square(), graph.per_neighbour * graph.user_scale
        hard_scale, soft, batch = graph.scale[self.hard_rows], self.soft_prompts.sum(0), graph.as_users(rows)
        hard_offsets = take(self.offsets, self.hard_rows - graph.n_users) if self.tune_items else self.offsets
        tuned = graph.items_of_users if self.tune_items else graph.users_of_hard.reversed
        users = [frozen.users]
        for layer in range(1, self.encoder.layers + 1):
            if layer == 1:
                items = tuned.sum(self.offsets * graph.scale[self.tuned_rows]).add_(frozen.first)
                hard = frozen.hard[0] + hard_offsets
            elif layer == 2:
                items, hard = frozen.second, frozen.hard[1]
            else:
                items, hard = graph.round_trip(users[-2]), graph.users_of_hard.sum(users[-2]).mul_(hard_scale)
            if layer < self.encoder.layers:
                prompts = self._mapped((frozen.prompts if layer == 2 else graph.hard.sum(hard)) + soft)
                users.append(torch.addcmul(items * of_items, prompts, of_prompts))
        prompts = self._mapped(graph.hard.sum_at(hard, batch) + soft)
        last = take(items, batch) * of_items[batch] + prompts * of_prompts[batch]
        first_layer, place = self.table[rows], self.offset_of_node[rows]
        if len(self.offsets):
            first_layer = first_layer.addcmul(take(self.offsets, place.clamp(min=0)), (place[:, None] >= 0).float())
        return mean_of_layers(graph, rows, first_layer, users, last), first_layer

    def penalty(self, rows: Tensor, output: Tensor, first_layer: Tensor) -> Tensor:
        """Only tuned vectors can shrink: the offsets of the batch's items, and the soft prompts that every user has."""
        return l2(first_layer - self.table[rows]) + l2(self.soft_prompts[None])
