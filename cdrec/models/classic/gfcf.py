"""GF-CF (Shen et al., CIKM 2021): a linear filter and an ideal low-pass filter on the user-item graph."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.data.products import nodes_of, owned_products
from cdrec.graph.mass import Edges, SparseMass
from cdrec.models.base import Model, Scorer
from cdrec.nn.linear import linear

_POWER_STEPS = 10


class GFCF(Model):
    """Graph filters without training. `V` holds the leading right singular vectors of `N = D_U^-1/2 R D_I^-1/2`.

    scores(x) = x N^T N + low_pass x D_I^-1/2 V V^T D_I^1/2
    """

    deterministic = True
    scores_strangers = True

    def __init__(self, history: History, domains: tuple[Domain, ...], low_pass: float, device: torch.device) -> None:
        super().__init__()
        self.domains = domains
        self.low_pass = low_pass
        self.device = device
        owned = owned_products(history, domains)
        of_users, self.root = (np.sqrt(owned.sum(axis=axis)) for axis in (1, 0))
        self.normalised = sparse.csr_array(owned / of_users.clip(1)[:, None] / self.root.clip(1), dtype=np.float32)
        self.to_users = Edges(self.normalised.T, device, pruned=False)
        self.to_items = Edges(self.normalised, device, pruned=False)
        self.basis = torch.zeros(owned.shape[1], 0)

    def singular_vectors(self, rank: int) -> Tensor:
        """`V`, by a randomised SVD. It has fewer columns where `N` has a lower rank."""
        from sklearn.utils.extmath import randomized_svd

        _, values, vectors = randomized_svd(
            self.normalised, min(rank, *self.normalised.shape), n_iter=_POWER_STEPS, random_state=0
        )
        return torch.from_numpy(vectors[values > 1e-5].T.copy())

    def scorer(self, domain: Domain, history: History) -> Scorer:
        owned = owned_products(history, self.domains)
        nodes = nodes_of(history, self.domains, domain)

        def filters() -> tuple[Tensor, Tensor]:
            root = torch.from_numpy(self.root[:, None]).float()
            return (self.basis / root.clamp(min=1)).to(self.device), (self.basis * root * self.low_pass)[nodes].to(
                self.device
            )

        down, up = self.kept(domain, filters)

        def score(user: Tensor) -> Tensor:
            own = owned[user.cpu().numpy()]
            near = self.to_items.push(self.to_users.push(own).rows).on(nodes)
            return near.add_to_rows(linear(SparseMass(own, self.device).sum_of(down), up))

        return score
