"""Walks for a block of users at once. A walk's mass is a tensor of nodes x users, and no matrix is dense."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.queries import Queries
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.round_trips import RoundTrip

_SHRINKAGE = 2  # added to an item's degree, so that one coincidence is not taken for a pattern


def as_columns(rows: sparse.csr_array, device: torch.device) -> Tensor:
    """The dense transpose of a sparse matrix, as a tensor."""
    entries = rows.tocoo()
    dense = torch.zeros(rows.shape[::-1], device=device)
    places = torch.from_numpy(entries.col.astype(np.int64) * rows.shape[0] + entries.row).to(device)
    dense.view(-1)[places] = torch.from_numpy(entries.data).to(device, torch.float32)
    return dense


def as_shares(mass: Tensor) -> Tensor:
    """Normalise each column to sum to 1. A column of zeros stays."""
    return mass / mass.sum(0).clamp_(min=1e-12)


class UserWalk:
    """Steps from user to user through their common items: `S (R W R^T - its diagonal) S`.

    `W` is a domain's share over an item's shrunk degree. `S` is the inverse root of a user's degree plus the mean one,
    which keeps small cliques from trapping the walk.
    """

    def __init__(self, history: History, shares: Mapping[Domain, float], device: torch.device) -> None:
        owned = history.pooled(DOMAINS)
        self.device = device
        share = np.repeat([shares[domain] for domain in DOMAINS], [history[domain].n_items for domain in DOMAINS])
        users_of_item = owned.sum(axis=0)
        user_degree = owned @ share
        weight = (share / (users_of_item + _SHRINKAGE)).astype(np.float32)
        scale = (user_degree + user_degree.sum() / max(1, np.count_nonzero(user_degree)) + 1e-9) ** -0.5
        self._first_step = (owned.T * weight[:, None] * scale.astype(np.float32)).tocsr()
        self._first_step.eliminate_zeros()
        self._round_trip = RoundTrip(owned, weight, device, loops=False)
        self.scale = torch.from_numpy(scale[:, None]).to(device, torch.float32)

    def step(self, mass: Tensor) -> Tensor:
        return self._round_trip(mass * self.scale).mul_(self.scale)

    def steps(self, queries: Queries, count: int, recency: float = 1) -> Iterator[Tensor]:
        """The mass after each step from the users' items. It never passes through the asking user."""
        mass = as_columns(queries.weights(recency) @ self._first_step, self.device)
        for number in range(count):
            # Subtracting the diagonal leaves rounding errors of either sign.
            mass = self.step(mass).clamp_(min=0) if number else mass
            yield without_self(mass, queries)


def without_self(mass: Tensor, queries: Queries) -> Tensor:
    """Zero, in place, the mass that each user's walk has on that same user."""
    if not queries.of_new_users:
        mass[torch.as_tensor(queries.user), torch.arange(len(queries.user))] = 0
    return mass


class ItemWalk:
    """Steps along weighted, directed edges between items, normalised by the shrunk degrees of both ends."""

    def __init__(self, edges: sparse.csr_array, device: torch.device) -> None:
        leaving, arriving = ((edges.sum(axis=axis) + _SHRINKAGE) ** -0.5 for axis in (1, 0))
        self._edges = (edges * leaving[:, None] * arriving).astype(np.float32).tocsr()
        self.device = device
        self._adjacency = Adjacency.of(self._edges, device, weighted=True)

    def steps(self, start: sparse.csr_array, count: int) -> Iterator[Tensor]:
        mass = as_columns(start @ self._edges, self.device)
        for number in range(count):
            mass = self._adjacency.sum(mass) if number else mass
            yield mass
