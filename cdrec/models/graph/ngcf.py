"""NGCF (Wang et al., SIGIR 2019): graph layers with two matrices and a product of a node with its neighbours."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.encoder import Encoder
from cdrec.models.layers import table, take
from cdrec.nn.dropout import dropout
from cdrec.nn.linear import linear

SLOPE = 0.2


class NGCF(Encoder):
    """NGCF's encoder, with the layer of the paper.

    M = sym(A) E_k
    E_(k+1) = dropout(LReLU((M + E_k) W_sum + (M * E_k) W_product))
    output = [E_0; normalize(E_1); ...; normalize(E_K)]
    """

    def __init__(self, layers: int, dim: int, *, dropout: float = 0, node_dropout: float = 0) -> None:
        super().__init__(layers)
        self.of_sum, self.of_product = (nn.ParameterList(table(dim, dim) for _ in range(layers)) for _ in range(2))
        self.dropout = dropout
        self.node_dropout = node_dropout

    def _kept(self, count: int, like: Tensor) -> Tensor | None:
        """A dropout mask over entries of the normalised matrix, which NGCF calls "node dropout". None if it is off."""
        return dropout(like.new_ones(count), self.node_dropout, True) if self.training and self.node_dropout else None

    def gather(self, layer: int, graph: InteractionGraph, table: Tensor, rows: Tensor | None) -> Tensor:
        return graph.smooth(table, self._kept(graph.adjacency.n_edges, table), rows)

    def update(self, layer: int, gathered: Tensor, own: Tensor) -> Tensor:
        mixed = linear(gathered + own, self.of_sum[layer]).add_(linear(gathered * own, self.of_product[layer]))
        return dropout(F.leaky_relu_(mixed, SLOPE), self.dropout, self.training)

    def read_out(self, layers: list[Tensor]) -> Tensor:
        return torch.cat([layers[0], *map(F.normalize, layers[1:])], dim=1)

    def penalised(self, output: Tensor, first_layer: Tensor) -> Tensor:
        return output


class ReleasedNGCF(NGCF):
    """NGCF's encoder, with the layer of the authors' code: a mean with self-loops, biases, and two activations.

    M = (D + I)^-1 (A + I) E_k
    E_(k+1) = dropout(LReLU(M W_sum + b_1) + LReLU((M * E_k) W_product + b_2))
    """

    def __init__(self, layers: int, dim: int, *, dropout: float = 0, node_dropout: float = 0) -> None:
        super().__init__(layers, dim, dropout=dropout, node_dropout=node_dropout)
        self.biases = nn.Parameter(torch.zeros(layers, 2, dim))

    def gather(self, layer: int, graph: InteractionGraph, table: Tensor, rows: Tensor | None) -> Tensor:
        neighbours = graph.adjacency.sum(table, self._kept(graph.adjacency.n_edges, table))
        loops = self._kept(len(table), table)
        means = (neighbours + (table if loops is None else table * loops[:, None])) / (graph.adjacency.degree + 1)
        return means if rows is None else take(means, rows)

    def update(self, layer: int, gathered: Tensor, own: Tensor) -> Tensor:
        first = F.leaky_relu_(linear(gathered, self.of_sum[layer], self.biases[layer, 0]), SLOPE)
        second = F.leaky_relu_(linear(gathered * own, self.of_product[layer], self.biases[layer, 1]), SLOPE)
        return dropout(first + second, self.dropout, self.training)
