"""User-item graphs and linear propagation over them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import DOMAINS, History, Interactions
from cdrec.graph.heterograph import Adjacency, Heterograph

CHOSE = ("user", "chose", "item")


@dataclass(frozen=True, eq=False)
class InteractionGraph:
    """One domain. A node table has the users' rows first, then the items'."""

    interactions: Interactions
    device: torch.device

    @property
    def n_users(self) -> int:
        return self.interactions.n_users

    @property
    def n_nodes(self) -> int:
        return self.n_users + self.interactions.n_items

    @cached_property
    def heterograph(self) -> Heterograph:
        rows = self.interactions
        return Heterograph({"user": rows.n_users, "item": rows.n_items}, {CHOSE: (rows.user, rows.item)}, self.device)

    @cached_property
    def adjacency(self) -> Adjacency:
        return self.heterograph.undirected("user", "item")

    @cached_property
    def scale(self) -> Tensor:
        return self.adjacency.degree.rsqrt().nan_to_num(posinf=0)

    def smooth(self, table: Tensor) -> Tensor:
        """`sym(A) table`, where `sym(A) = D^-1/2 A D^-1/2`."""
        return self.adjacency.sum(table * self.scale).mul_(self.scale)

    def layer_sum(self, table: Tensor, layers: int) -> Tensor:
        """`(I + sym(A) + ... + sym(A)^layers) table`."""
        return _LayerSum.apply(table, self, layers) if layers else table

    def drop_edges(self, rate: float, rng: np.random.Generator) -> Self:
        """A random subgraph, with degrees of its own."""
        edges = len(self.interactions)
        return replace(self, interactions=self.interactions.select(rng.permutation(edges) < int((1 - rate) * edges)))


class _LayerSum(torch.autograd.Function):
    """Horner's rule, with one pass over memory between sums. The map is its own adjoint, so nothing is kept."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, graph: InteractionGraph, layers: int) -> Tensor:
        ctx.graph, ctx.layers = graph, layers
        scaled, scale_twice = table * graph.scale, graph.scale.square()
        total = graph.adjacency.sum(scaled)
        for _ in range(layers - 1):
            total = graph.adjacency.sum(torch.addcmul(scaled, total, scale_twice, out=total))
        return torch.addcmul(table, total, graph.scale, out=total)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.graph.layer_sum(gradient, ctx.layers), None, None


class JoinedGraph:
    """Both domains. A node table has the users' rows, then the source items', then the target items'."""

    def __init__(self, history: History, device: torch.device) -> None:
        nodes = {"user": history.n_users} | {f"{domain}_item": history[domain].n_items for domain in DOMAINS}
        edges = {
            ("user", f"chose_{domain}", f"{domain}_item"): (history[domain].user, history[domain].item)
            for domain in DOMAINS
        }
        self.n_nodes = sum(nodes.values())
        self.first_item = {"source": history.n_users, "target": history.n_users + history.source.n_items}
        self._adjacency = Heterograph(nodes, edges, device).undirected(*nodes)
        self._share = 1 / (self._adjacency.degree + 1)

    def average(self, table: Tensor) -> Tensor:
        """`row(A + I) table`: each node's mean over itself and its neighbours."""
        return self._adjacency.sum(table).add_(table).mul_(self._share)
