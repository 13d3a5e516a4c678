"""PGPRec: a frozen graph encoder, adapted to the target by prompts."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.graph.heterograph import Adjacency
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
    """The parts of the users' layers 1 and 2 on one view that follow from the frozen table alone."""

    first: Tensor  # the sum of their items' layer 0, without offsets
    second: Tensor  # and of their items' layer 1
    prompts: Tensor  # the sum of their hard prompts' layer 1

    @classmethod
    def of(cls, graph: PromptGraph, frozen: Tensor, hard: Adjacency, hard_rows: Tensor) -> "_FrozenSums":
        scaled, edges = frozen * graph.scale, graph.users_of_nodes
        items = edges.sum(scaled[: graph.n_users]).mul_(graph.scale)
        return cls(edges.reversed.sum(scaled), edges.reversed.sum(items * graph.scale), hard.sum(items[hard_rows]))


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
        self.hints = graph.hard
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
        """On the users' scaled layers, as `LightGCN` does."""
        hints, layers = self.hints, self.encoder.layers  # every view has the same prompts
        if (frozen := self._frozen.get(graph)) is None:
            frozen = self._frozen[graph] = _FrozenSums.of(graph, self.table, hints, self.hard_rows)
        of_items, of_prompts = graph.items_share * graph.user_scale.square(), graph.per_neighbour * graph.user_scale
        soft, batch = self.soft_prompts.sum(0), graph.as_users(rows)
        users = [self.table[: graph.n_users] * graph.user_scale]
        for layer in range(1, layers + 1):
            if layer == 1:
                tuned = graph.items_of_users if self.tune_items else graph.users_of_hard.reversed
                items = tuned.sum(self.offsets * graph.scale[self.tuned_rows]).add_(frozen.first)
                offsets = take(self.offsets, self.hard_rows - graph.n_users) if self.tune_items else self.offsets
                hard = take(self.table, self.hard_rows).add_(offsets)
            elif layer > 2:
                items = graph.round_trip(users[-2])
                hard = graph.users_of_hard.sum(users[-2]).mul_(graph.scale[self.hard_rows])
            else:
                items = frozen.second
            if layer < layers:
                # The soft prompts' part is the same for all users.
                prompts = frozen.prompts if layer == 2 else hints.sum(hard)
                message = linear(prompts, self.value_map.T, self._mapped(soft))
                users.append(message.mul_(of_prompts).addcmul_(items, of_items))
        prompts = self._mapped((take(frozen.prompts, batch) if layers == 2 else hints.sum_at(hard, batch)) + soft)
        last = take(items, batch) * of_items[batch] + prompts * of_prompts[batch]
        first_layer, place = self.table[rows], self.offset_of_node[rows]
        if len(self.offsets):
            first_layer = first_layer.addcmul(take(self.offsets, place.clamp(min=0)), (place[:, None] >= 0).float())
        return mean_of_layers(graph, rows, first_layer, users, last), first_layer

    def penalty(self, rows: Tensor, output: Tensor, first_layer: Tensor) -> Tensor:
        """Only tuned vectors can shrink: the offsets of the batch's items, and the soft prompts that every user has."""
        return l2(first_layer - self.table[rows]) + l2(self.soft_prompts[None])
