"""EASE (Steck, WWW 2019), with the degree normalisation of Park et al. (SIGIR 2025)."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.data.products import nodes_of, owned_products
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.mass import as_columns
from cdrec.models.base import Model, Scorer
from cdrec.models.layers import in_blocks
from cdrec.nn.conjugate_gradients import solve
from cdrec.progress import progress

_COLUMNS_AT_ONCE = {"cpu": 64, "cuda": 1024}


@dataclass(frozen=True)
class Normalisation:
    """The settings of EASE's equations. With all but the penalty at 0, they are Steck's."""

    penalty: float
    item_power: float
    user_power: float
    dropout: float


class EASE(Model):
    """A linear model from items to items, fitted in closed form. `n` are the items' degrees and `D` the users'.

        Z = (R^T D^-user_power R + diag(l))^-1, where l_i = penalty + n_i dropout / (1 - dropout)
        score(u, i) = - sum over u's items j other than i of (n_j / n_i)^item_power Z_ji / Z_ii

    `Z` is never held. Products with it are solved for, among the users if they are fewer than the items.
    """

    deterministic = True
    scores_strangers = True

    def __init__(
        self, history: History, domains: tuple[Domain, ...], settings: Normalisation, device: torch.device
    ) -> None:
        super().__init__()
        self.domains = domains
        self.device = device
        owned = owned_products(history, domains)
        owned = owned[np.flatnonzero(np.diff(owned.indptr))]
        degree = owned.sum(axis=0)
        root = np.sqrt(settings.penalty + degree * settings.dropout / (1 - settings.dropout))
        # In these units the penalty is 1 for every item.
        self.scaled = sparse.csr_array(
            owned * owned.sum(axis=1)[:, None] ** (-settings.user_power / 2) / root, dtype=np.float32
        )
        self.units = torch.from_numpy(degree.clip(1) ** settings.item_power / root).to(device, torch.float32)[:, None]
        self.to_users = Adjacency(self.scaled, device, weighted=True)
        self.among_users = owned.shape[0] < owned.shape[1]
        self.diagonal = torch.ones(owned.shape[1])

    def _solve(self, right: Tensor) -> Tensor:
        first, second = self.to_users, self.to_users.reversed
        if self.among_users:
            first, second = second, first
        return solve(lambda x: second.sum(first.sum(x)).add_(x), right)

    def _inverse_times(self, x: Tensor) -> Tensor:
        """`Z x`, by Woodbury's identity where the users are fewer."""
        return x - self.to_users.reversed.sum(self._solve(self.to_users.sum(x))) if self.among_users else self._solve(x)

    def inverse_diagonal(self) -> Tensor:
        """Every `Z_ii`, from a solution for each user or each item."""
        size = min(self.scaled.shape)
        identity = sparse.eye_array(size, dtype=np.float32, format="csr")
        diagonal = torch.full((self.scaled.shape[1],), float(self.among_users), device=self.device)
        with progress("Inverting", size) as show:
            for start in range(0, size, count := _COLUMNS_AT_ONCE[self.device.type]):
                block = slice(start, start + count)
                inverse = self._solve(as_columns(identity[block], self.device))
                if self.among_users:
                    diagonal -= (self.to_users.reversed.sum(inverse) * as_columns(self.scaled[block], self.device)).sum(
                        1
                    )
                else:
                    diagonal[block] = inverse[block].diagonal()
                show(start, f"{start:,} of {size:,}")
        return diagonal

    def scorer(self, domain: Domain, history: History) -> Scorer:
        owned = owned_products(history, self.domains)
        nodes = nodes_of(history, self.domains, domain)
        diagonal = self.diagonal.to(self.device)[:, None]

        def score(user: Tensor) -> Tensor:
            x = as_columns(owned[user.cpu().numpy()], self.device).mul_(self.units)
            return ((x - self._inverse_times(x) / diagonal) / self.units)[nodes].T

        return in_blocks(score, _COLUMNS_AT_ONCE[self.device.type])
