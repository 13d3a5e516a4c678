"""LightGCN's fast path, which computes in full only the users' layers. It equals `Encoder.plain`."""

from collections.abc import Sequence

import torch
from scipy import sparse
from torch import Tensor

from cdrec.graph.adjacency import Adjacency
from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.lookups import take_in_passing
from cdrec.models.graph.encoder import Encoded, Request


def propagate_on_users(requests: Sequence[Request], table: Tensor, layers: int) -> list[Encoded]:
    """LightGCN's `mean(sym(A)^k table for k in 0 ... layers)[rows]` and `table[rows]`, for each request.

    One sum starts all views, so the table's gradient is written once.
    """
    graphs = [view[0] for view, _ in requests]
    rows = [rows for _, rows in requests]

    def start() -> Adjacency:
        maps = sparse.vstack([graph.user_layers.from_table() for graph in graphs], format="csr")
        return Adjacency(maps, table.device, weighted=True)

    table, taken = take_in_passing(table, torch.cat(rows))
    users = graphs[-1].memo.kept(("start", *graphs[:-1]), start).sum(table).split(graphs[0].n_users)
    parts = zip(graphs, rows, taken.split(list(map(len, rows))), users[::2], users[1::2], strict=True)
    return [(_mean(graph, own, first, list(started), layers), first) for graph, own, first, *started in parts]


def _mean(graph: InteractionGraph, rows: Tensor, first_layer: Tensor, users: list[Tensor], layers: int) -> Tensor:
    while len(users) < layers:
        users.append(graph.user_layers.after_next(users[-2]))
    is_item = (rows[:, None] >= graph.n_users).to(users[0].dtype)
    ends = last_layer(graph, users[-2], rows).addcmul(first_layer, is_item)
    return graph.user_layers.spread_at(sum(users[1:], users[0]), rows).add(ends) / (layers + 1)


def last_layer(graph: InteractionGraph, users: Tensor, rows: Tensor) -> Tensor:
    """The layer two after `users`, at the users among `rows`. Items get zeros."""
    return graph.user_layers.after_next_at(*take_in_passing(users, graph.as_users(rows)), rows)
