"""ItemKNN (Sarwar et al., WWW 2001): an item scores the sum of its cosine similarities to the user's items."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import narrowed
from cdrec.data.history import Domain, History
from cdrec.data.products import nodes_of, owned_products
from cdrec.models.base import Model, Scorer
from cdrec.models.classic.neighbours import nearest_items


def item_similarity(
    history: History, domains: tuple[Domain, ...], *, neighbours: int, shrinkage: float
) -> sparse.csr_array:
    """Each item's shrunk cosine similarity to its nearest `neighbours`.

    sim(i, j) = |U_i & U_j| / (sqrt(|U_i| |U_j|) + shrinkage)
    """
    owned = owned_products(history, domains)
    counts = owned.sum(axis=0)

    def cosine(together: sparse.coo_array) -> np.ndarray:
        return together.data / (np.sqrt(counts[together.row] * counts[together.col]) + shrinkage + 1e-6)

    return nearest_items(owned, neighbours, cosine, pooled=len(domains) > 1)


class ItemKNN(Model):
    """Item-based nearest neighbours: `score(u, i) = sum of sim(i, j)` over the user's items `j`."""

    deterministic = True
    scores_strangers = True

    def __init__(self, domains: tuple[Domain, ...], similarity: sparse.csr_array) -> None:
        super().__init__()
        self.domains = domains
        self.similarity = similarity

    def scorer(self, domain: Domain, history: History) -> Scorer:
        nodes = nodes_of(history, self.domains, domain)
        votes = self.kept(domain, lambda: narrowed(self.similarity[nodes].T.tocsr()))
        owned = narrowed(owned_products(history, self.domains))

        def score(user: Tensor) -> Tensor:
            return torch.from_numpy((owned[user.cpu().numpy()] @ votes).toarray())

        return score
