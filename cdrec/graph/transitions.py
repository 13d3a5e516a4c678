"""Directed graphs of which item follows which."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import place_in_group
from cdrec.graph.heterograph import Adjacency, Heterograph

_FOLLOWS = ("item", "follows", "item")


def directed(senders: np.ndarray, receivers: np.ndarray, nodes: int, device: torch.device, binary: bool) -> Adjacency:
    """Unless it is `binary`, a repeated edge counts each time."""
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
    def of(cls, inputs: Tensor, items: Tensor) -> "SessionGraphs":
        """Takes the inputs' events end to end: the number of each event's input, and its item."""
        owner, item = inputs.cpu().numpy(), items.cpu().numpy()
        _, first, node = np.unique((owner << 32) + item, return_index=True, return_inverse=True)
        follows = np.flatnonzero(owner[1:] == owner[:-1])
        successors = directed(node[follows + 1], node[follows], len(first), items.device, binary=True)
        return cls(torch.from_numpy(item[first]).to(items.device), torch.from_numpy(node).to(items.device), successors)
