"""Walks for a block of users at once. No matrix of users x users or items x items is dense."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import narrowed
from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.products import by_product, item_nodes, nodes_of, shares_products
from cdrec.data.queries import Queries
from cdrec.data.sequences import Sequences
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.mass import REACH, DenseMass, Edges, Mass, SparseMass, as_shares
from cdrec.graph.round_trips import RoundTrip

_SHRINKAGE = 2  # added to an item's degree, so that one coincidence is not taken for a pattern
Shares = Callable[[Tensor], Tensor]


class UserWalk:
    """Steps from user to user through their common items: `S (R W R^T - its diagonal) S`.

    `W` is a domain's share over an item's shrunk degree. `S` is the inverse root of a user's degree plus the mean one,
    which keeps small cliques from trapping the walk. A product of several domains is one item with the largest of
    their shares, and `R` weighs the events of the others down by the root of theirs.
    """

    def __init__(
        self,
        history: History,
        shares: Mapping[Domain, float | list[float]],
        device: torch.device,
        users: np.ndarray | None = None,
        pruned: bool = False,
        bridges: int = REACH,
    ) -> None:
        """The source's share is one number, or one for each source. Given `users`, the walk visits only those.

        A pruned step goes through at most so many items as `bridges`.
        """
        self._bridges = bridges
        sizes = [*history.source_sizes.values(), history.target.n_items]
        of_items = np.repeat([*np.broadcast_to(shares["source"], len(sizes) - 1), shares["target"]], sizes)
        share = of_items.copy()
        self._to_nodes = None
        owned = history.pooled(DOMAINS)
        if shares_products(history):
            nodes = item_nodes(history)
            np.maximum.at(share, nodes, of_items)
            strength = np.sqrt(of_items / share[nodes].clip(1e-9)).astype(np.float32)
            self._to_nodes = narrowed(by_product(history, sparse.diags_array(strength, format="csr")))
            owned = (owned @ self._to_nodes).sorted_indices()
        users_of_item = owned.sum(axis=0)
        self.owned = owned = owned if users is None else owned[users]
        self._rows = (
            np.arange(history.n_users) if users is None else pd.Index(users).get_indexer(range(history.n_users))
        )
        self.device = device
        user_degree = owned @ share
        weight = (share / (users_of_item + _SHRINKAGE)).astype(np.float32)
        scale = (user_degree + user_degree.sum() / max(1, np.count_nonzero(user_degree)) + 1e-9) ** -0.5
        to_users = (owned.T * weight[:, None] * scale.astype(np.float32)).tocsr()
        to_users.eliminate_zeros()
        self._to_users = Edges(to_users, device, pruned)
        self._round_trip = RoundTrip(owned, weight, device, loops=False)
        self.scale = torch.from_numpy(scale[:, None]).to(device, torch.float32)
        self.pruned = pruned
        if pruned:
            is_bridge = np.diff(to_users.indptr) > 1
            # Each item's mass is held with its weight, by which pruning then goes.
            to_bridges = (to_users * is_bridge[:, None]).T.tocsr()
            to_bridges.eliminate_zeros()
            self._to_bridges = Edges(to_bridges, device, pruned)
            self._from_bridges = Edges(owned.T * scale, device, pruned)
            self._loops = self._round_trip.diagonal * self.scale.square()

    def product(self, mass: Tensor) -> Tensor:
        """A whole step, from and to users x columns."""
        return self._round_trip(mass * self.scale).mul_(self.scale)

    def step(self, mass: Mass) -> Mass:
        # Subtracting the diagonal leaves errors of either sign.
        if not self.pruned:
            return DenseMass(self.product(mass.dense()).clamp_(min=0))
        start = SparseMass(mass.largest(REACH // 4), self.device)
        arrived = self._from_bridges.push(self._to_bridges.push(start.rows).largest(self._bridges))
        rows = arrived.rows + start.times(self._loops).rows
        rows.data.clip(0, out=rows.data)
        return SparseMass(rows, self.device)

    def steps(self, queries: Queries, count: int, recency: float = 1) -> Iterator[Mass]:
        """The mass after each step from the users' items. It never passes through the asking user."""
        start = queries.weights(recency)
        mass: Mass = self._to_users.first_step(start if self._to_nodes is None else start @ self._to_nodes)
        mass = mass if self.pruned else DenseMass(mass.dense())
        for number in range(count):
            mass = self.without_self(self.step(mass) if number else mass, queries)
            yield mass

    def without_self(self, mass: Mass, queries: Queries) -> Mass:
        """The mass without what each user's walk has on that same user."""
        return mass.without(np.where(queries.node < 0, -1, self._rows[queries.node]))


class ItemWalk:
    """Steps along weighted, directed edges between items, normalised by the shrunk degrees of both ends."""

    def __init__(self, edges: sparse.csr_array, device: torch.device, pruned: bool = False) -> None:
        leaving, arriving = ((edges.sum(axis=axis) + _SHRINKAGE) ** -0.5 for axis in (1, 0))
        self._edges = Edges(edges * leaving[:, None] * arriving, device, pruned)

    def steps(self, start: sparse.csr_array, count: int) -> Iterator[Mass]:
        mass: Mass = self._edges.first_step(start)
        for number in range(count):
            mass = self._edges.step(mass, REACH // 8) if number else mass
            yield mass


def product_transitions(history: History) -> sparse.csr_array:
    """`Sequences.followers` between products' nodes."""
    later = Sequences.of(history).followers(history.n_items)
    return by_product(history, by_product(history, later).T.tocsr()).T.tocsr() if shares_products(history) else later


class UsersToItems:
    """Turns mass on users into mass on one domain's items: each user shares it out among their own."""

    def __init__(self, owned: sparse.csr_array, device: torch.device) -> None:
        """Wrap the users x items weights of the events."""
        self._owned = owned
        self.users_of_items = Adjacency.of(owned, device, weighted=bool((owned.data != 1).any()))
        degree, self.popularity = (torch.from_numpy(owned.sum(axis)[:, None]).to(device) for axis in (1, 0))
        self._root = degree.sqrt()
        self._portion = 1 / degree.where(degree > 0, 1)

    @classmethod
    def of(cls, walk: UserWalk, history: History, domain: Domain) -> UsersToItems:
        """To a domain's products, by all of the walk's events on them."""
        return cls(walk.owned[:, nodes_of(history, DOMAINS, domain)], walk.device)

    def portions(self, mass: Tensor, shares: Shares = as_shares) -> Tensor:
        """The mass that each user passes to each of their items, normalised so that all items get 1 in total."""
        return shares(mass * self._root).mul_(self._portion)

    def items(self, portions: Tensor) -> Tensor:
        return self.users_of_items.sum(portions)

    @cached_property
    def from_everyone(self) -> Tensor:
        """The items' mass if all users have the same."""
        return self.items(self.portions(torch.ones_like(self._root)))

    @cached_property
    def strongest(self) -> Edges:
        """The same step for a pruned walk, before it is normalised."""
        weights = (self._root * self._portion).cpu().numpy()
        return Edges(self._owned * weights, self._root.device, pruned=True)
