"""LightGCN (He et al., SIGIR 2020): the mean of a node table's linear propagations."""

import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, node_rows, table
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

    def encode(self, graph: InteractionGraph, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The rows' output vectors, and their layer 0."""
        return graph.layer_mean(self.table, rows, self.layers)

    def encode_all(self) -> tuple[Tensor, Tensor]:
        nodes, _ = self.encode(self.graph, torch.arange(self.graph.n_nodes, device=self.graph.device))
        return nodes[: self.graph.n_users], nodes[self.graph.n_users :]

    def penalty(self, rows: Tensor, first_layer: Tensor) -> Tensor:
        return l2(first_layer)

    def loss(self, batch: Triples) -> Tensor:
        rows = node_rows(batch, self.graph.n_users)
        output, first_layer = (vectors.unflatten(0, rows.shape) for vectors in self.encode(self.graph, rows.flatten()))
        return bpr(dot_scores(output)) + self.l2 * self.penalty(rows, first_layer)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return dot_scorer(*self.encode_all())
