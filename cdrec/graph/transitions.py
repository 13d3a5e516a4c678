"""Directed graphs of which item follows which."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdrec.data.arrays import place_in_group
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.heterograph import Heterograph

_FOLLOWS = ("item", "follows", "item")


def directed(senders: np.ndarray, receivers: np.ndarray, nodes: int, device: torch.device, binary: bool) -> Adjacency:
    """The adjacency of a directed graph, from its edge list.

    Unless it is `binary`, a repeated edge counts each time.
    """
    if binary:
        keys = np.sort(senders.astype(np.int64) << 32 | receivers)
        senders, receivers = np.divmod(keys[place_in_group(keys) == 0], 1 << 32)
    return Heterograph({"item": nodes}, {_FOLLOWS: (senders, receivers)}, device).adjacency(_FOLLOWS)


@dataclass(frozen=True)
class SessionGraphs:
    """A graph of each input's distinct items, all batched into one graph."""

    item: Tensor  # of each node
    node: Tensor  # of each event
    successors: Adjacency

    @classmethod
    def of(cls, inputs: Tensor, items: Tensor, device: torch.device) -> SessionGraphs:
        """Build the graphs from all inputs' events, end to end: the number of each event's input, and its item."""
        owner = inputs.numpy()
        item = items.numpy()
        _, first, node = np.unique((owner << 32) + item, return_index=True, return_inverse=True)
        follows = np.flatnonzero(owner[1:] == owner[:-1])
        successors = directed(node[follows + 1], node[follows], len(first), device, binary=True)
        return cls(torch.from_numpy(item[first]), torch.from_numpy(node), successors)


class TransitionGraph:
    """The directed graph of which items follow an item in the training sequences."""

    def __init__(self, earlier: np.ndarray, later: np.ndarray, nodes: int, device: torch.device, binary: bool) -> None:
        self._successors = directed(later, earlier, nodes, device, binary)
        self._keys = torch.from_numpy(np.sort(earlier << 32 | later)) if binary else None

    def mean(self, x: Tensor, without: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """Each item's mean of its successors' rows, as if the transitions `without` had not been seen."""
        if without is None:
            return self._successors.mean(x)
        earlier, later = without
        if self._keys is not None:  # an edge stays if another transition made it too
            keys, counts = (earlier << 32 | later).unique(return_counts=True)
            gone = keys[
                counts >= torch.searchsorted(self._keys, keys, right=True) - torch.searchsorted(self._keys, keys)
            ]
            earlier = gone >> 32
            later = gone & 0xFFFFFFFF
        earlier, later = (each.to(x.device, non_blocking=True) for each in (earlier, later))
        degree = self._successors.degree.index_add(0, earlier, torch.ones(len(earlier), 1, device=x.device), alpha=-1)
        total = self._successors.sum(x).index_add_(0, earlier, x.index_select(0, later), alpha=-1)
        return total.div_(degree.clamp(min=1))
