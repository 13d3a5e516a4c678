"""ItemKNN (Sarwar et al., WWW 2001): an item scores the sum of its cosine similarities to the user's items."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.models.base import Model, Scorer
from cdrec.models.neighbours import nearest_items


class ItemKNN(Model):
    deterministic = scores_strangers = True

    def __init__(self, history: History, domains: tuple[Domain, ...], *, neighbours: int, shrinkage: float) -> None:
        super().__init__()
        self.domains, owned = domains, history.pooled(domains)
        counts = owned.sum(axis=0)

        def cosine(together: sparse.coo_array) -> np.ndarray:
            return together.data / (np.sqrt(counts[together.row] * counts[together.col]) + shrinkage + 1e-6)

        self.similarity = nearest_items(owned, neighbours, cosine, pooled=len(domains) > 1)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        votes = self.similarity[history.pooled_items(self.domains, domain)].T.tocsr()
        owned = history.pooled(self.domains)

        def score(user: Tensor) -> Tensor:
            return torch.from_numpy((owned[user.cpu().numpy()] @ votes).toarray())

        return score
