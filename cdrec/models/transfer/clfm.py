"""CLFM (Gao et al., ECML-PKDD 2013): two factorisations that share a part of the matrix between users and items."""

import torch
from torch import Tensor, nn

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, table, take
from cdrec.models.losses import bce, l2
from cdrec.nn.linear import linear


class CLFM(Model):
    """The cluster-level latent factor model. Only `M_shared` serves both domains, so they need nothing in common.

    score(u, i) = [M_shared p_u; M_domain p_u] . q_i
    loss = source_weight * L_source + (1 - source_weight) * L_target, each a binary cross-entropy with an L2 penalty
    """

    domains = DOMAINS
    replayable = True

    def __init__(self, history: History, *, dim: int, shared: int, source_weight: float, l2: float) -> None:
        super().__init__()
        self.users = nn.ParameterDict({domain: table(history.n_users, dim) for domain in DOMAINS})
        self.items = nn.ParameterDict({domain: table(history[domain].n_items, dim) for domain in DOMAINS})
        self.shared = table(shared, dim)
        self.own = nn.ParameterDict({domain: table(dim - shared, dim) for domain in DOMAINS})
        self.source_weight = source_weight
        self.l2 = l2

    def _projected(self, domain: Domain, users: Tensor) -> Tensor:
        return linear(users, torch.cat([self.shared, self.own[domain]]))

    def _domain_loss(self, domain: Domain, batch: Triples) -> Tensor:
        users = take(self.users[domain], batch.user)
        items = take(self.items[domain], batch.items)
        return bce((self._projected(domain, users)[:, None] * items).sum(2)) + self.l2 * (l2(users) + l2(items))

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        source, target = (self._domain_loss(domain, batch[domain]) for domain in DOMAINS)
        return target.lerp(source, self.source_weight)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return dot_scorer(self._projected(domain, self.users[domain]), self.items[domain])
