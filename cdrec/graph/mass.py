"""The mass of walks for a block of users, held whole or as its largest entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import binary_matrix, from_rows, largest_of_rows, narrowed, sorted_product, with_values
from cdrec.graph.adjacency import Adjacency
from cdrec.nn.selection import top

REACH = 512  # the nodes that pass on a pruned walk's mass, for each user
FAN_OUT = 128  # the edges along which each of them does


def as_columns(rows: sparse.csr_array, device: torch.device) -> Tensor:
    """The dense transpose of a sparse matrix, as a tensor."""
    return SparseMass(rows, device).add_to(torch.zeros(rows.shape[::-1], device=device))


def as_shares(mass: Tensor) -> Tensor:
    """Normalise each column to sum to 1. A column of zeros stays."""
    return mass / mass.sum(0).clamp_(min=1e-12)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some items for each user of a block."""

    items: Tensor  # users x candidates
    n_items: int

    @cached_property
    def slots(self) -> tuple[np.ndarray, np.ndarray]:
        """For each user and item a place among the candidates, from 1, or 0; and each candidate's, flattened.

        An item that a user has twice among them has one place.
        """
        items = self.items.cpu().numpy()
        rows = np.arange(len(items))[:, None]
        slots = np.zeros((len(items), self.n_items), np.min_scalar_type(items.shape[1]))
        slots[rows, items] = np.arange(1, items.shape[1] + 1)
        return slots.ravel(), rows * (items.shape[1] + 1) + slots[rows, items]

    @cached_property
    def union(self) -> tuple[np.ndarray, Tensor]:
        """All users' items together, and each candidate's row in a table of those items x users."""
        items = self.items.cpu().numpy()
        if len(items) == 1:
            return items[0], torch.arange(items.shape[1], device=self.items.device)[None]
        is_among = np.zeros(self.n_items, bool)
        is_among[items] = True
        rows = (np.cumsum(is_among) - 1)[items] * len(items) + np.arange(len(items))[:, None]
        return np.flatnonzero(is_among), torch.from_numpy(rows).to(self.items.device)


@dataclass(frozen=True, eq=False)
class DenseMass:
    """Mass on every node. A step costs the whole graph, but little for each edge."""

    values: Tensor  # nodes x users, or nodes x 1 if all users have the same

    def dense(self) -> Tensor:
        return self.values

    def largest(self, count: int) -> sparse.csr_array:
        values, nodes = (each.cpu().numpy() for each in top(self.values.T, min(count, len(self.values))))
        return from_rows(nodes, values, len(self.values))

    def totals(self) -> Tensor:
        return self.values.sum(0)

    def sum_of(self, vectors: Tensor) -> Tensor:
        """For each user, the nodes' vectors weighted by their mass."""
        return self.values.T @ vectors if vectors.shape[1] > 1 else self.values.T.mv(vectors[:, 0])[:, None]

    def shares(self, weight: float = 1) -> DenseMass:
        """Each user's mass, scaled to sum to `weight`."""
        return DenseMass(self.values * (weight / self.totals().clamp_(min=1e-12)))

    def times(self, of_nodes: Tensor) -> DenseMass:
        return DenseMass(self.values * of_nodes)

    def squared(self) -> DenseMass:
        return DenseMass(self.values.square())

    def on(self, nodes: np.ndarray | slice) -> DenseMass:
        return DenseMass(self.values[nodes])

    def without(self, nodes: np.ndarray) -> DenseMass:
        """Zero in place each user's mass on one node, unless that is -1."""
        values: Any = self.values.numpy() if self.values.is_cpu else self.values  # whose indexing costs far less
        values[nodes[nodes >= 0], np.flatnonzero(nodes >= 0)] = 0
        return self

    def add_to(self, total: Tensor) -> Tensor:
        return total.add_(self.values)

    def at(self, candidates: Candidates) -> Tensor:
        """The candidates' mass, as [users, candidates, 1]."""
        return self.values.T.gather(1, candidates.items)[..., None]


@dataclass(frozen=True, eq=False)
class SparseMass:
    """Mass on a few nodes for each user, with the methods of `DenseMass`."""

    rows: sparse.csr_array  # users x nodes
    device: torch.device

    @cached_property
    def _users(self) -> np.ndarray:
        return np.repeat(np.arange(self.rows.shape[0]), np.diff(self.rows.indptr))

    def _with(self, values: np.ndarray) -> SparseMass:
        return SparseMass(with_values(self.rows, values.astype(np.float32, copy=False)), self.device)

    def dense(self) -> Tensor:
        return as_columns(self.rows, self.device)

    def largest(self, count: int) -> sparse.csr_array:
        return largest_of_rows(self.rows, count)

    def _totals(self) -> np.ndarray:
        return (self.rows.data.sum(keepdims=True) if self.rows.shape[0] == 1 else self.rows.sum(axis=1)).astype(
            np.float32, copy=False
        )

    def totals(self) -> Tensor:
        return torch.from_numpy(self._totals()).to(self.device)

    def sum_of(self, vectors: Tensor) -> Tensor:
        return Adjacency(self.rows, self.device, weighted=True).sum(vectors)

    def shares(self, weight: float = 1) -> SparseMass:
        return self._with(
            self.rows.data * (weight / np.maximum(self._totals(), 1e-12)).repeat(np.diff(self.rows.indptr))
        )

    def times(self, of_nodes: Tensor) -> SparseMass:
        return self._with(self.rows.data * of_nodes.cpu().numpy().ravel().take(self.rows.indices))

    def squared(self) -> SparseMass:
        return self._with(self.rows.data**2)

    def on(self, nodes: np.ndarray | slice) -> SparseMass:
        is_all = isinstance(nodes, slice) and nodes == slice(0, self.rows.shape[1])
        return self if is_all else SparseMass(self.rows[:, nodes], self.device)

    def without(self, nodes: np.ndarray) -> SparseMass:
        return self._with(self.rows.data * (self.rows.indices != nodes[self._users]))

    def add_to(self, total: Tensor) -> Tensor:
        places = torch.from_numpy(self.rows.indices.astype(np.int64) * total.shape[1] + self._users).to(self.device)
        total.view(-1).index_add_(0, places, torch.from_numpy(self.rows.data).to(self.device, torch.float32))
        return total

    def add_to_rows(self, total: Tensor) -> Tensor:
        """As `add_to`, for a tensor of users x nodes."""
        total[self._users, self.rows.indices] += torch.from_numpy(self.rows.data).to(total)
        return total

    def at(self, candidates: Candidates) -> Tensor:
        slots, of_candidates = candidates.slots
        users, count = of_candidates.shape
        table = np.zeros(users * (count + 1), np.float32)
        table[self._users * (count + 1) + slots.take(self._users * candidates.n_items + self.rows.indices)] = (
            self.rows.data
        )
        return torch.from_numpy(table.take(of_candidates)[..., None]).to(self.device)


type Mass = DenseMass | SparseMass


class Edges:
    """Weighted, directed edges that mass moves along.

    If they are `pruned`, a step follows the strongest edges of the heaviest nodes alone, and so has a bounded cost.
    """

    def __init__(self, matrix: sparse.csr_array, device: torch.device, pruned: bool, fan_out: int = FAN_OUT) -> None:
        """Wrap a matrix of senders x receivers."""
        matrix = narrowed(sparse.csr_array(matrix))
        self.matrix = largest_of_rows(matrix, fan_out) if pruned else matrix
        self.device = device
        self.pruned = pruned

    @cached_property
    def _by_receiver(self) -> sparse.csr_array:
        return self.matrix.T.tocsr()

    @cached_property
    def _adjacency(self) -> Adjacency:
        return Adjacency(self._by_receiver, self.device, weighted=True)

    def push(self, start: sparse.csr_array) -> SparseMass:
        """A sparse step, which the CPU takes, from mass that is given as users x senders."""
        if self.pruned:
            return SparseMass(sorted_product(largest_of_rows(start, REACH), self.matrix), self.device)
        return SparseMass(narrowed(start) @ self.matrix, self.device)

    def first_step(self, start: sparse.csr_array | Mass) -> Mass:
        """A step from a few nodes. A GPU takes a whole one, and so does not wait for the CPU."""
        mass = start if isinstance(start, DenseMass | SparseMass) else SparseMass(start, self.device)
        return self.push(mass.rows) if isinstance(mass, SparseMass) and self.device.type == "cpu" else self.step(mass)

    def step(self, mass: Mass, reach: int = REACH) -> Mass:
        return self.push(mass.largest(reach)) if self.pruned else DenseMass(self._adjacency.sum(mass.dense()))

    def arrivals(self, masses: Sequence[Mass], candidates: Candidates) -> Tensor:
        """What a whole step from each of the masses brings to the candidates, as [users, candidates, masses]."""
        items, rows = candidates.union
        into_items = Adjacency(self._by_receiver[items], self.device, weighted=True)
        if len(candidates.items) == 1:  # a sum of several columns costs about as much as one of a single column
            return into_items.sum(torch.cat([mass.dense() for mass in masses], dim=1))[rows]
        return torch.stack([into_items.sum(mass.dense()).take(rows) for mass in masses]).permute(1, 2, 0)


def total_of(masses: Sequence[Mass], pruned: bool, depth: int) -> Mass:
    """The sum of masses, of which the first has a column for each user. Pruned, each gives its `depth` largest."""
    first, *others = masses
    if not pruned:
        total = first.dense() if isinstance(first, SparseMass) else first.values.clone()
        for mass in others:
            mass.add_to(total)
        return DenseMass(total)
    parts = [mass.largest(depth) for mass in masses]
    users = np.arange(parts[0].shape[0])
    # One product sums the stacked parts several times as quickly as adding them in turn.
    starts = np.cumsum([0, *(part.shape[0] for part in parts)])
    picked = np.stack([start + users % part.shape[0] for start, part in zip(starts, parts, strict=False)], axis=1)
    picks = binary_matrix(users.repeat(len(parts)), picked.ravel(), (len(users), starts[-1]))
    rows = sorted_product(picks, sparse.vstack(parts, format="csr"))
    return SparseMass(rows, first.device if isinstance(first, SparseMass) else first.values.device)
