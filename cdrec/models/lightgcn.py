"""LightGCN (He et al., SIGIR 2020): the mean of a node table's linear propagations."""

from collections.abc import Sequence

import torch
from scipy import sparse
from torch import Tensor

from cdrec.graph.adjacency import Adjacency
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.encoder import Encoded, Encoder, Request
from cdrec.models.layers import take_in_passing


class LightGCN(Encoder):
    def gather(self, layer: int, graph: InteractionGraph, table: Tensor, rows: Tensor | None) -> Tensor:
        return graph.smooth(table, rows=rows)

    def update(self, layer: int, gathered: Tensor, own: Tensor) -> Tensor:
        return gathered

    def on_each(self, requests: Sequence[Request], table: Tensor) -> list[Encoded]:
        """Computed on the users' layers. One sum starts all views, so the table's gradient is written once."""
        if self.layers < 2 or any(len(view) > 1 for view, _ in requests):
            return super().on_each(requests, table)
        graphs, rows = [view[0] for view, _ in requests], [rows for _, rows in requests]

        def start() -> Adjacency:
            maps = sparse.vstack([graph.user_layers.from_table() for graph in graphs], format="csr")
            return Adjacency(maps, table.device, weighted=True)

        table, taken = take_in_passing(table, torch.cat(rows))
        users = graphs[-1].keep(("start", *graphs[:-1]), start).sum(table).split(graphs[0].n_users)
        parts = zip(graphs, rows, taken.split(list(map(len, rows))), users[::2], users[1::2], strict=True)
        return [(self._mean(graph, own, first, list(started)), first) for graph, own, first, *started in parts]

    def _mean(self, graph: InteractionGraph, rows: Tensor, first_layer: Tensor, users: list[Tensor]) -> Tensor:
        while len(users) < self.layers:
            users.append(graph.user_layers.after_next(users[-2]))
        ends = last_layer(graph, users[-2], rows).addcmul(
            first_layer, (rows[:, None] >= graph.n_users).to(users[0].dtype)
        )
        return graph.user_layers.spread_at(sum(users[1:], users[0]), rows).add(ends) / (self.layers + 1)


def last_layer(graph: InteractionGraph, users: Tensor, rows: Tensor) -> Tensor:
    """The users among the rows, two layers after `users`. Items get zeros."""
    return graph.user_layers.after_next_at(*take_in_passing(users, graph.as_users(rows)), rows)
