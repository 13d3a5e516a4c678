"""LightGCN (He et al., SIGIR 2020): the mean of a node table's linear propagations."""

from collections.abc import Sequence

from torch import Tensor

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.encoder import Encoded, Encoder, Request
from cdrec.models.graph.lightgcn_on_users import propagate_on_users


class LightGCN(Encoder):
    """Linear propagation over the normalised adjacency `sym(A) = D^-1/2 A D^-1/2`.

    E_(k+1) = sym(A) E_k
    output = mean(E_0 ... E_K)
    """

    def gather(self, layer: int, graph: InteractionGraph, table: Tensor, rows: Tensor | None) -> Tensor:
        return graph.smooth(table, rows=rows)

    def update(self, layer: int, gathered: Tensor, own: Tensor) -> Tensor:
        return gathered

    def on_each(self, requests: Sequence[Request], table: Tensor) -> list[Encoded]:
        if self.layers < 2 or any(len(view) > 1 for view, _ in requests):
            return super().on_each(requests, table)
        return propagate_on_users(requests, table, self.layers)
