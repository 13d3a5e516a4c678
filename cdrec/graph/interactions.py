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
    def users_of_items(self) -> Adjacency:
        return self.heterograph.adjacency(CHOSE)

    @property
    def items_of_users(self) -> Adjacency:
        return self.users_of_items.reversed

    @cached_property
    def scale(self) -> Tensor:
        """`D^-1/2`. An isolated node sends and receives nothing, so any value serves; 1 can be divided by."""
        return self.adjacency.degree.clamp(min=1).rsqrt()

    def smooth(self, table: Tensor, edge_weights: Tensor | None = None) -> Tensor:
        """`sym(A) table`, where `sym(A) = D^-1/2 A D^-1/2`."""
        return self.adjacency.sum(table * self.scale, edge_weights).mul_(self.scale)

    def hop(
        self, table: Tensor, weight: Tensor, rows: Tensor, user_bias: Tensor | None = None, spend: bool = False
    ) -> tuple[Tensor, Tensor]:
        """With `y = weight * table`, plus `user_bias` on the users' rows: `A y` and `y[rows]`.

        Propagation is bound by memory traffic. This makes one pass between two sums, in place where `table` may be
        spent, and never spreads the gradient of `y[rows]` over a table of zeros.
        """
        return _Hop.apply(table, user_bias, self, weight, rows, spend)

    def drop_edges(self, rate: float, rng: np.random.Generator) -> Self:
        """A random subgraph, with degrees of its own."""
        edges = len(self.interactions)
        return replace(self, interactions=self.interactions.select(rng.permutation(edges) < int((1 - rate) * edges)))

    def drop_nodes(self, rate: float, rng: np.random.Generator) -> Self:
        """Without the edges of a random share of the users and of the items."""
        rows = self.interactions
        users, items = (rng.permutation(count) >= int(rate * count) for count in (rows.n_users, rows.n_items))
        return replace(self, interactions=rows.select(users[rows.user] & items[rows.item]))


class _Hop(torch.autograd.Function):
    """The adjacency is its own adjoint, so the backward pass is the same sum and keeps no activations."""

    @staticmethod
    def forward(
        ctx: Any,
        table: Tensor,
        user_bias: Tensor | None,
        graph: InteractionGraph,
        weight: Tensor,
        rows: Tensor,
        spend: bool,
    ) -> tuple[Tensor, Tensor]:
        ctx.graph, ctx.weight, ctx.rows = graph, weight, rows
        table = table.detach().mul_(weight) if spend else table * weight
        if user_bias is not None:
            table[: graph.n_users] += user_bias
        return graph.adjacency.sum(table), table.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, of_sum: Tensor, of_rows: Tensor) -> tuple[Tensor | None, ...]:
        gradient = ctx.graph.adjacency.sum(of_sum).index_add_(0, ctx.rows, of_rows)
        of_bias = gradient[: ctx.graph.n_users].clone() if ctx.needs_input_grad[1] else None
        return gradient.mul_(ctx.weight), of_bias, None, None, None, None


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
