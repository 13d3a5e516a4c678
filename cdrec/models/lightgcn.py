"""LightGCN (He et al., SIGIR 2020): the mean of a node table's linear propagations."""

import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, node_rows, table, take
from cdrec.models.losses import bpr, l2


class LightGCN(Model):
    def __init__(self, graph: InteractionGraph, *, dim: int, layers: int, l2: float) -> None:
        super().__init__()
        self.graph, self.layers, self.l2 = graph, layers, l2
        self.table = table(graph.n_nodes, dim)

    @property
    def users(self) -> Tensor:
        """The users' layer-0 rows, which are all that can move to another domain."""
        return self.table.detach()[: self.graph.n_users]

    def adopt_users(self, users: Tensor, vectors: Tensor) -> None:
        self.users[users] = vectors

    def encode(self, graph: InteractionGraph, rows: Tensor) -> Tensor:
        return take(graph.layer_sum(self.table, self.layers), rows) / (self.layers + 1)

    def encode_all(self) -> tuple[Tensor, Tensor]:
        nodes = self.encode(self.graph, torch.arange(self.graph.n_nodes, device=self.graph.device))
        return nodes[: self.graph.n_users], nodes[self.graph.n_users :]

    def penalty(self, rows: Tensor) -> Tensor:
        return l2(take(self.table, rows))

    def loss(self, batch: Triples) -> Tensor:
        rows = node_rows(batch, self.graph.n_users)
        return bpr(dot_scores(self.encode(self.graph, rows))) + self.l2 * self.penalty(rows)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return dot_scorer(*self.encode_all())
