"""What graph encoders share: layers that gather from a node's neighbours and then update the node."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.lookups import take_in_passing
from cdrec.models.layers import take

View = Sequence[InteractionGraph]
"""One graph for all layers, or one for each."""
Request = tuple[View, Tensor]
"""A view, and the rows that are wanted on it."""
Encoded = tuple[Tensor, Tensor]
"""Those rows' output vectors, and their layer 0."""


class Prompts(NamedTuple):
    """PGPRec's change to every layer: a node's aggregate is scaled by `keep`, and a user's gets `message` added."""

    keep: Tensor  # [nodes, 1]
    rows: Tensor  # the nodes whose vectors `message` takes
    message: Callable[[Tensor], Tensor]  # gives [users, dim]


class Encoder(nn.Module):
    """The base class of graph encoders, which turn a node table `E_0` into output vectors.

        E_(k+1) = update(gather(E_k), E_k)
        output = read_out(E_0 ... E_K)

    Its weights belong to no node, so they can move to another domain.
    """

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.layers = layers

    def gather(self, layer: int, graph: InteractionGraph, table: Tensor, rows: Tensor | None) -> Tensor:
        """Aggregate the neighbours' vectors, for all nodes or for some `rows`.

        A node may read only its own vector and its neighbours'.
        """
        raise NotImplementedError

    def update(self, layer: int, gathered: Tensor, own: Tensor) -> Tensor:
        """A node's next layer, from its aggregate and its own vector. It must treat each row on its own."""
        raise NotImplementedError

    def read_out(self, layers: list[Tensor]) -> Tensor:
        """The output vectors, from all layers; by default their mean."""
        return sum(layers[1:], layers[0]) / len(layers)

    def penalised(self, output: Tensor, first_layer: Tensor) -> Tensor:
        """The vectors that the L2 penalty applies to; by default layer 0."""
        return first_layer

    def graphs(self, view: View) -> Iterator[InteractionGraph]:
        return islice(cycle(view), self.layers)

    def on_each(self, requests: Sequence[Request], table: Tensor) -> list[Encoded]:
        """Encode all of a step's views at once, so that an encoder can share work.

        It may keep that work with the last view, which should therefore be the shortest-lived.
        """
        return [self(view, table, rows) for view, rows in requests]

    def plain(self, view: View, table: Tensor) -> Tensor:
        """Every node's output, by the plain formula. `forward` and `on_each` give rows of this with less work."""
        layers = [table]
        for layer, graph in enumerate(self.graphs(view)):
            layers.append(self.update(layer, self.gather(layer, graph, layers[-1], None), layers[-1]))
        return self.read_out(layers)

    def forward(self, view: View, table: Tensor, rows: Tensor, prompts: Prompts | None = None) -> Encoded:
        """`plain(view, table)[rows]` and `table[rows]`, computing only the rows that are needed.

        The last layer is computed at the rows alone, and the one before it around them, where that pays.
        """
        graphs = list(self.graphs(view))
        layers = []
        near = graphs[-1].adjacency.around(rows) if self.layers > 1 and not prompts else None
        for layer, graph in enumerate(graphs):
            table, own = take_in_passing(table, rows)
            layers.append(own)
            if layer == self.layers - 1:
                table = self.update(layer, self._prompted(layer, graph, table, rows, prompts), own)
            elif layer == self.layers - 2 and near is not None:
                table, own = take_in_passing(table, near)
                updated = self.update(layer, self.gather(layer, graph, table, near), own)
                table = updated.new_zeros(len(table), updated.shape[1]).index_add_(0, near, updated)
            else:
                table = self.update(layer, self._prompted(layer, graph, table, None, prompts), table)
        layers.append(table if layers else take(table, rows))
        return self.read_out(layers), layers[0]

    def _prompted(
        self, layer: int, graph: InteractionGraph, table: Tensor, rows: Tensor | None, prompts: Prompts | None
    ) -> Tensor:
        if not prompts:
            return self.gather(layer, graph, table, rows)
        users, items = (self.gather(layer, graph, table, None) * prompts.keep).tensor_split([graph.n_users])
        gathered = torch.cat([users + prompts.message(take(table, prompts.rows)), items])
        return gathered if rows is None else take(gathered, rows)
