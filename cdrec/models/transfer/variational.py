"""The variational bipartite graph encoder that DisenCDR and CDRIB are built from."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.graph.adjacency import Adjacency
from cdrec.models.layers import take
from cdrec.nn.contrast import representatives
from cdrec.nn.linear import linear
from cdrec.nn.mlp import Dense

_FIRST_SD = 0.1
_SLOPE = 0.1


def first_table(rows: int, dim: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, dim) * _FIRST_SD)


class Normal(NamedTuple):
    """A diagonal Gaussian for each node."""

    mean: Tensor
    raw_scale: Tensor

    @property
    def sd(self) -> Tensor:
        return 0.1 + 0.9 * F.softplus(self.raw_scale)

    def sample(self, rows: Tensor) -> Tensor:
        """Draw the rows' vectors by reparameterisation. A node that occurs twice gets one sample."""
        own = Normal(take(self.mean, rows), take(self.raw_scale, rows))
        nodes = rows.flatten()
        noise = take(torch.randn_like(own.mean).flatten(0, -2), representatives(nodes))
        return own.mean + own.sd * noise.view_as(own.mean)

    def divergence(self, other: Normal | None = None) -> Tensor:
        """The nodes' mean KL divergence from `other`, or from the standard normal."""
        ratio = self.sd
        gap = self.mean
        if other is not None:
            sd = other.sd
            ratio = ratio / sd
            gap = (gap - other.mean) / sd
        return ((ratio.square().sum() + gap.square().sum() - gap.numel()) / 2 - ratio.log().sum()) / len(gap)


class Hop(Dense):
    """One graph convolution, `LReLU(row(G) X W + b)`, where `row(G)` takes the mean of the neighbours.

    `W` is applied on whichever side has fewer nodes.
    """

    def across(self, edges: Adjacency, x: Tensor) -> Tensor:
        if len(x) < len(edges.degree):
            return F.leaky_relu_(edges.mean(linear(x, self.weight)).add_(self.bias), _SLOPE)
        return F.leaky_relu_(self(edges.mean(x)), _SLOPE)


class Block(nn.Module):
    """A variational bipartite graph layer: two hops, out to the other kind of node and back.

    Each head gives `W [back(out(x)); x] + b`. The heads share the first hop.
    """

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.out = Hop(dim, dim)
        self.back = Hop(dim, heads * dim)
        self.joins = nn.ModuleList(Dense(2 * dim, dim) for _ in range(heads))

    def forward(self, out: Adjacency, back: Adjacency, x: Tensor) -> list[Tensor]:
        returned = self.back.across(back, self.out.across(out, x)).chunk(len(self.joins), dim=1)
        return [join(torch.cat([part, x], dim=1)) for join, part in zip(self.joins, returned, strict=True)]


@dataclass(frozen=True)
class Depth:
    """The size of an encoder: its width, layers and dropout."""

    dim: int
    layers: int
    dropout: float

    def blocks(self) -> nn.ModuleList:
        return nn.ModuleList(Block(self.dim, 1 + (layer == self.layers - 1)) for layer in range(self.layers))
