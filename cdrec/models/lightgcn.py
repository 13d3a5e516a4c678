"""LightGCN (He et al., SIGIR 2020): the mean of a node table's linear propagations.

An item's layer is a sum over its users' layer before, so only the users' layers are ever computed in full. They are
held times the users' degree scaling, which is how the next sum wants them.
"""

from typing import Any

import torch
from torch import Tensor

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.encoder import Encoder, Prompts, View
from cdrec.models.layers import take


class LightGCN(Encoder):
    def gather(self, layer: int, graph: InteractionGraph, table: Tensor, rows: Tensor | None) -> Tensor:
        return graph.smooth(table, rows=rows)

    def update(self, layer: int, gathered: Tensor, own: Tensor) -> Tensor:
        return gathered

    def forward(self, view: View, table: Tensor, rows: Tensor, prompts: Prompts | None = None) -> tuple[Tensor, Tensor]:
        if prompts or len(view) > 1 or not self.layers:
            return super().forward(view, table, rows, prompts)
        (graph,) = view
        first_layer, *users = _FirstLayers.apply(table, graph, rows)
        for _ in range(self.layers - 1):
            users.append(graph.round_trip(users[-2]).mul_(graph.user_scale.square()))
        return mean_of_layers(graph, rows, first_layer, users[:-1], take(users[-1], graph.as_users(rows))), first_layer


def mean_of_layers(
    graph: InteractionGraph, rows: Tensor, first_layer: Tensor, users: list[Tensor], last: Tensor
) -> Tensor:
    """From the rows' layer 0, the users' scaled layers before the last, and the last at `graph.as_users(rows)`."""
    total, scale = sum(users[1:], users[0]), graph.scale[rows]
    of_users = (take(total, graph.as_users(rows)) + last) / scale
    of_items = torch.addcmul(first_layer, graph.users_of_nodes.sum_at(total, rows), scale)
    return torch.where(rows[:, None] < graph.n_users, of_users, of_items) / (len(users) + 1)


class _FirstLayers(torch.autograd.Function):
    """The rows' layer 0, and the users' scaled layers 0 and 1. The table's gradient is written once."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, graph: InteractionGraph, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.graph, ctx.rows = graph, rows
        first = graph.users_of_nodes.reversed.sum(table * graph.scale).mul_(graph.user_scale.square())
        return take(table, rows), table[: graph.n_users] * graph.user_scale, first

    @staticmethod
    def backward(ctx: Any, of_rows: Tensor, of_zeroth: Tensor, of_first: Tensor) -> tuple[Tensor, None, None]:
        graph = ctx.graph
        gradient = graph.users_of_nodes.sum(of_first * graph.user_scale.square())
        gradient[: graph.n_users] = of_zeroth
        return gradient.mul_(graph.scale).index_add_(0, ctx.rows, of_rows), None, None
