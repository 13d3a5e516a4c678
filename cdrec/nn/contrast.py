"""InfoNCE between two views of a batch's nodes. No shape depends on the data, so a GPU never has to be waited for."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cdrec.nn.softmax import total_cross_entropy

_MOST_NEGATIVES = 2048  # a larger batch is contrasted in groups, or its cost would be quadratic


def representatives(nodes: Tensor) -> Tensor:
    """For each entry, the place of the first one with the same node."""
    ordered, order = nodes.sort(stable=True)
    return order[torch.searchsorted(ordered, nodes)]


def info_nce(first: Tensor, second: Tensor, nodes: Tensor, temperature: float) -> Tensor:
    """InfoNCE against all nodes: the mean of `-log softmax(cos(first_i, second) / temperature)[nodes_i]`.

    `second` has a row for every node.
    """
    return total_cross_entropy(F.normalize(first) / temperature, (F.normalize(second), None), nodes, None) / len(first)


def in_batch_nce(first: Tensor, second: Tensor, nodes: Tensor, temperature: float, repeats: bool = True) -> Tensor:
    """InfoNCE between two views of a batch, whose distinct `nodes` are the negatives.

    With `repeats`, a node's loss counts as often as the node occurs.
    """
    groups = -(-len(nodes) // _MOST_NEGATIVES)
    losses = []
    views = F.normalize(first) / temperature, F.normalize(second), nodes.contiguous()
    for one, other, own in zip(*(x.tensor_split(groups) for x in views), strict=True):
        places = representatives(own)
        is_first = (places == torch.arange(len(own), device=own.device)).to(one.dtype)
        counts = torch.ones_like(is_first) if repeats else is_first
        losses.append(total_cross_entropy(one, (other, (is_first - 1) * 1e9), places, None, counts) / counts.sum())
    return torch.stack(losses).mean()
