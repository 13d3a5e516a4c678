"""What graph encoders share: layers that gather from a node's neighbours and then update the node."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.layers import take

View = Sequence[InteractionGraph]
"""One graph for all layers, or one for each."""


class Prompts(NamedTuple):
    """PGPRec's change to every layer: what a node gathers is scaled by `keep`, and a user's gets `message` added."""

    keep: Tensor  # [nodes, 1]
    rows: Tensor  # the nodes whose vectors `message` takes
    message: Callable[[Tensor], Tensor]  # gives [users, dim]


class Encoder(nn.Module):
    """Turns a node table into output vectors. Its weights belong to no node, so they can move to another domain."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.layers = layers

    def gather(self, layer: int, graph: InteractionGraph, table: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, layer: int, gathered: Tensor, own: Tensor) -> Tensor:
        """Works row by row."""
        raise NotImplementedError

    def read_out(self, layers: list[Tensor]) -> Tensor:
        return sum(layers[1:], layers[0]) / len(layers)

    def penalised(self, output: Tensor, first_layer: Tensor) -> Tensor:
        return first_layer

    def graphs(self, view: View) -> Iterator[InteractionGraph]:
        return islice(cycle(view), self.layers)

    def forward(self, view: View, table: Tensor, rows: Tensor, prompts: Prompts | None = None) -> tuple[Tensor, Tensor]:
        """The rows' output vectors, and their layer 0."""
        layers = [take(table, rows)]
        for layer, graph in enumerate(self.graphs(view)):
            gathered = self.gather(layer, graph, table)
            if prompts:
                users, items = (gathered * prompts.keep).tensor_split([graph.n_users])
                gathered = torch.cat([users + prompts.message(take(table, prompts.rows)), items])
            if layer + 1 < self.layers:
                table = self.update(layer, gathered, table)
                layers.append(take(table, rows))
            else:  # no later layer reads the other rows
                distinct, places = rows.unique(return_inverse=True)
                layers.append(take(self.update(layer, take(gathered, distinct), take(table, distinct)), places))
        return self.read_out(layers), layers[0]
