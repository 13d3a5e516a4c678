"""Linear propagation that is carried out on the users alone.

An item's layer is a sum over its users' layer before, so only the users' layers are ever computed in full. They are
held times the users' degree scaling, which is how the next sum wants them.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import Interactions
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.round_trips import RoundTrip


class UserLayers:
    """The sparse maps between the users' layers of `E_(k+1) = sym(A) E_k`."""

    def __init__(self, rows: Interactions, device: torch.device) -> None:
        self._owned = rows.matrix
        self.device = device
        self._of_users, self._of_items = (
            degree.clip(1).astype(np.float32) ** -0.5 for degree in (rows.user_degree, rows.item_degree)
        )
        self._round_trip = RoundTrip(rows.matrix, self._of_items**2, device)
        scale = torch.from_numpy(self._of_users[:, None]).to(device)
        self._squared_scale = scale.square()
        self._loops = F.pad(self._round_trip.diagonal * scale, (0, 0, 0, rows.n_items))
        bridges = self._round_trip.bridges
        back = _scaled(rows.matrix, self._of_users, self._of_items**2)[:, bridges]
        back.resize(rows.n_users + rows.n_items, len(bridges))
        self._from_bridges = Adjacency(back, device, weighted=True)
        spread = sparse.vstack([_diagonal(1 / self._of_users), self.into_items()], format="csr")
        self._spread = Adjacency(spread, device, weighted=True)

    def into_items(self) -> sparse.csr_array:
        """Maps a users' layer to the items' next."""
        return _scaled(self._owned, np.ones_like(self._of_users), self._of_items).T.tocsr()

    def from_items(self, share: np.ndarray | float = 1) -> sparse.csr_array:
        """Maps an items' layer to the users' next, times each user's `share`."""
        return _scaled(self._owned, self._of_users**2 * share, self._of_items)

    def from_table(self) -> sparse.csr_array:
        """Maps a node table to the users' layers 0 and 1, one above the other."""
        return sparse.block_diag([_diagonal(self._of_users), self.from_items()], format="csr")

    def after_next(self, users: Tensor) -> Tensor:
        """The users' layer two after this one."""
        return self._round_trip(users).mul_(self._squared_scale)

    def after_next_at(self, users: Tensor, own: Tensor, rows: Tensor) -> Tensor:
        """`after_next` at some nodes, without the degree scaling; zeros at items.

        `own` is `users` at those nodes, and anything at items.
        """
        returned = self._from_bridges.sum_at(self._round_trip.to_bridges.sum(users), rows)
        return returned.addcmul(own, self._loops.index_select(0, rows))

    def spread_at(self, users: Tensor, rows: Tensor) -> Tensor:
        """Node vectors at `rows` from a users' layer: a user's own unscaled vector, and an item's next layer."""
        return self._spread.sum_at(users, rows)


def _scaled(owned: sparse.csr_array, of_users: np.ndarray, of_items: np.ndarray) -> sparse.csr_array:
    weights = np.repeat(of_users, np.diff(owned.indptr)) * of_items[owned.indices]
    return sparse.csr_array((weights.astype(np.float32), owned.indices, owned.indptr), owned.shape)


def _diagonal(values: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(values, format="csr")
