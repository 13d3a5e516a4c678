"""A node table under a graph encoder, scored by dot product and trained with BPR."""

from typing import NamedTuple

import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.graph.encoder import Encoded, Encoder, Request
from cdrec.models.layers import dot_scorer, dot_scores, node_rows, table
from cdrec.models.losses import bpr, l2


class Pretrained(NamedTuple):
    """The pre-trained weights that can move to another domain: user vectors and the encoder."""

    users: Tensor  # the numbers of those that the source knows
    vectors: Tensor  # their layer 0
    encoder: dict[str, Tensor]


class GraphModel(Model):
    """A graph recommender: `score(u, i) = z_u . z_i` with `z = encoder(table)`, trained with BPR and an L2 penalty."""

    replayable = True

    def __init__(self, graph: InteractionGraph, encoder: Encoder, *, dim: int, l2: float) -> None:
        super().__init__()
        self.graph = graph
        self.encoder = encoder
        self.l2 = l2
        self.table = table(graph.n_nodes, dim)

    @property
    def users(self) -> Tensor:
        return self.table.detach()[: self.graph.n_users]

    def adopt(self, pretrained: Pretrained) -> None:
        """Start from pre-trained user vectors and encoder weights."""
        self.users[pretrained.users] = pretrained.vectors
        self.encoder.load_state_dict(pretrained.encoder)

    def encode(self, *requests: Request) -> list[Encoded]:
        return self.encoder.on_each(requests, self.table)

    def encode_all(self) -> tuple[Tensor, Tensor]:
        ((nodes, _),) = self.encode(([self.graph], torch.arange(self.graph.n_nodes, device=self.graph.device)))
        return nodes[: self.graph.n_users], nodes[self.graph.n_users :]

    def penalty(self, rows: Tensor, output: Tensor, first_layer: Tensor) -> Tensor:
        return l2(self.encoder.penalised(output, first_layer))

    def loss(self, batch: Triples) -> Tensor:
        rows = node_rows(batch, self.graph.n_users)
        return self.ranking_loss(rows, *self.encode(([self.graph], rows.flatten())))

    def ranking_loss(self, rows: Tensor, encoded: Encoded) -> Tensor:
        output, first_layer = (part.unflatten(0, rows.shape) for part in encoded)
        return bpr(dot_scores(output)) + self.l2 * self.penalty(rows, output, first_layer)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return dot_scorer(*self.encode_all())
