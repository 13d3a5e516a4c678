"""CMF (Singh and Gordon, KDD 2008): logistic matrix factorisation of both domains with one user table."""

import torch
from torch import Tensor, nn

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, table, take
from cdrec.models.losses import bce


class CMF(Model):
    """Collective matrix factorisation, with user vectors that both domains share, and one vector for a product.

    score(u, i) = p_u . q_i
    loss = source_weight * L_source + (1 - source_weight) * L_target
    L = binary cross-entropy + norm_penalty * (|P_batch| + |Q_batch|) / examples
    """

    domains = DOMAINS
    replayable = True

    def __init__(self, history: History, *, dim: int, source_weight: float, norm_penalty: float) -> None:
        super().__init__()
        self.users = table(history.n_users, dim)
        self.items = nn.ParameterDict({domain: table(history[domain].n_items, dim) for domain in DOMAINS})
        self.products: Tensor | None
        self.register_buffer(
            "products", None if history.products is None else torch.from_numpy(history.products), False
        )
        self.source_weight = source_weight
        self.norm_penalty = norm_penalty

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        source, target = (self._domain_loss(domain, batch[domain]) for domain in DOMAINS)
        return self.source_weight * source + (1 - self.source_weight) * target

    def _vectors(self, domain: Domain, items: Tensor) -> Tensor:
        if domain == "target" or self.products is None:
            return take(self.items[domain], items)
        return take(torch.cat([self.items[each] for each in DOMAINS]), self.products[items])

    def _domain_loss(self, domain: Domain, batch: Triples) -> Tensor:
        users = take(self.users, batch.user)
        items = self._vectors(domain, batch.items)
        # Unsquared norms over the labelled examples, in which a user's vector occurs once for each item.
        norms = users.norm() * batch.items.shape[1] ** 0.5 + items.norm()
        return bce((users[:, None] * items).sum(-1)) + self.norm_penalty * norms / batch.items.numel()

    def scorer(self, domain: Domain, history: History) -> Scorer:
        items = torch.arange(len(self.items[domain]), device=self.users.device)
        return dot_scorer(self.users, self._vectors(domain, items))
