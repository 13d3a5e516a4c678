"""User-item graphs and linear propagation over them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import DOMAINS, History, Interactions
from cdrec.graph.adjacency import Adjacency, SelfAdjoint
from cdrec.graph.heterograph import Heterograph
from cdrec.graph.user_layers import UserLayers
from cdrec.memo import Memo

CHOSE = ("user", "chose", "item")


@dataclass(frozen=True, eq=False)
class InteractionGraph:
    """The bipartite user-item graph of one domain.

    A node table has the users' rows first, then the items'.
    """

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
        return Adjacency.of(self.interactions.matrix, self.device)

    @property
    def items_of_users(self) -> Adjacency:
        return self.users_of_items.reversed

    @cached_property
    def scale(self) -> Tensor:
        """Each node's degree normalisation, `D^-1/2`.

        An isolated node sends and receives nothing, so any value serves; 1 can be divided by.
        """
        degree = np.append(self.interactions.user_degree, self.interactions.item_degree)
        return torch.from_numpy(degree[:, None]).to(self.device, torch.float32).clamp(min=1).rsqrt()

    @property
    def user_scale(self) -> Tensor:
        return self.scale[: self.n_users]

    @cached_property
    def user_layers(self) -> UserLayers:
        return UserLayers(self.interactions, self.device)

    @cached_property
    def memo(self) -> Memo:
        """What models build once, and hold for as long as this graph lives."""
        return Memo()

    def as_users(self, rows: Tensor) -> Tensor:
        """Rows that can index the users' part of a table. An item's row becomes that of some user."""
        return rows % self.n_users

    def smooth(self, table: Tensor, edge_weights: Tensor | None = None, rows: Tensor | None = None) -> Tensor:
        """One normalised graph convolution, `sym(A) table` with `sym(A) = D^-1/2 A D^-1/2`, or some rows of it."""

        def product(x: Tensor) -> Tensor:
            return self.adjacency.sum(x * self.scale, edge_weights).mul_(self.scale)

        if edge_weights is not None:
            return product(table) if rows is None else product(table).index_select(0, rows)
        if rows is None:
            weights_cost = self.adjacency.kernel == "dgl"  # torch's kernels weigh edges for nothing
            return SelfAdjoint.apply(table, product) if weights_cost else self.adjacency.normalised.sum(table)
        return self.adjacency.sum_at(table, rows, self.scale) * self.scale[rows]

    def drop_edges(self, rate: float, rng: np.random.Generator) -> Self:
        """Edge dropout: a random subgraph, with degrees of its own."""
        edges = len(self.interactions)
        return replace(self, interactions=self.interactions.select(rng.permutation(edges) < int((1 - rate) * edges)))

    def drop_nodes(self, rate: float, rng: np.random.Generator) -> Self:
        """Node dropout: the subgraph without the edges of a random share of the users and of the items."""
        rows = self.interactions
        users, items = (rng.permutation(count) >= int(rate * count) for count in (rows.n_users, rows.n_items))
        return replace(self, interactions=rows.select(users[rows.user] & items[rows.item]))


class JoinedGraph:
    """The graph of the users and the items of both domains.

    A node table has the users' rows, then the source items', then the target items'.
    """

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

    def average(self, table: Tensor, rows: Tensor | None = None) -> Tensor:
        """`row(A + I) table`, or some rows of it: each node's mean over itself and its neighbours."""
        if rows is None:
            return self._adjacency.sum(table).add_(table).mul_(self._share)
        return (self._adjacency.sum_at(table, rows) + table.index_select(0, rows)) * self._share[rows]
