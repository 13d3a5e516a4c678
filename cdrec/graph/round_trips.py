"""Sums from users to their items and back, without a pass over all items."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.graph.adjacency import Adjacency, SelfAdjoint


class RoundTrip:
    """The user-item-user product `R diag(weights) R^T x`, whose diagonal is left out unless it has `loops`.

    Most items have one user, and lead only back: they become a diagonal. The others are the `bridges`.
    """

    def __init__(self, owned: sparse.csr_array, weights: np.ndarray, device: torch.device, loops: bool = True) -> None:
        is_bridge = (np.bincount(owned.indices, minlength=owned.shape[1]) > 1) & (weights > 0)
        self.bridges = np.flatnonzero(is_bridge)
        self.to_bridges = Adjacency.of(owned[:, self.bridges], device, weighted=bool((owned.data != 1).any()))
        squares = owned.power(2)
        diagonal = squares @ (weights * ~is_bridge) if loops else -(squares @ (weights * is_bridge))
        self._weights = torch.from_numpy(weights[is_bridge][:, None]).to(device, torch.float32)
        self.diagonal = torch.from_numpy(diagonal[:, None]).to(device, torch.float32)

    def __call__(self, users: Tensor) -> Tensor:
        return SelfAdjoint.apply(users, self._product) if users.requires_grad else self._product(users)

    def _product(self, users: Tensor) -> Tensor:
        returned = self.to_bridges.reversed.sum(self.to_bridges.sum(users).mul_(self._weights))
        return returned.addcmul_(users, self.diagonal)
