"""DisenCDR's graph convolution, with its two products in the cheaper order."""

from torch import Tensor
from torch.nn import functional as F

from cdrec.graph.adjacency import Adjacency
from cdrec.nn.linear import linear
from cdrec.nn.mlp import Dense

_SLOPE = 0.1


class Hop(Dense):
    """One graph convolution, `LReLU(row(G) X W + b)`, where `row(G)` takes the mean of the neighbours.

    `W` is applied on whichever side has fewer nodes.
    """

    def across(self, edges: Adjacency, x: Tensor) -> Tensor:
        if len(x) < len(edges.degree):
            return F.leaky_relu_(edges.mean(linear(x, self.weight)).add_(self.bias), _SLOPE)
        return F.leaky_relu_(self(edges.mean(x)), _SLOPE)
