"""DeepAPF (Yan et al., IJCAI 2019): for each item, attention weighs a user's shared vector against the domain's."""

import torch
from torch import Tensor, nn

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.models.base import Model, PairScorer, Scorer, Triples
from cdrec.models.layers import PAIR_BLOCK, table, take
from cdrec.models.losses import bce, l2
from cdrec.nn.mlp import Dense


class DeepAPF(Model):
    """Attentive factorisation, trained with the sum of both domains' binary cross-entropies.

        (a_0, a_1) = softmax(t(p_shared * q_i), t(p_domain * q_i)), where t(x) = v . relu(W x + b)
        score(u, i) = h . ((a_0 p_shared + a_1 p_domain) * q_i)

    For a user with rows in one domain alone, that domain's vector stands in for the two.
    """

    domains = DOMAINS
    replayable = True
    rows: Tensor

    def __init__(self, history: History, *, dim: int, l2: float) -> None:
        super().__init__()
        self.users = table(3 * history.n_users, dim)  # the source's, the target's, then the shared
        self.items = nn.ParameterDict({domain: table(history[domain].n_items, dim) for domain in DOMAINS})
        self.attention = nn.Sequential(Dense(dim, dim), nn.ReLU(inplace=True), Dense(dim, 1, bias=False))
        self.output = nn.Parameter(torch.ones(dim))
        self.l2 = l2
        in_source, in_target = (torch.from_numpy(history[domain].user_degree[:, None] > 0) for domain in DOMAINS)
        source, target, shared = torch.arange(3 * history.n_users).view(3, -1, 1)
        only = source.where(in_source, target)
        pairs = [torch.cat([shared, own], 1).where(in_source & in_target, only) for own in (source, target)]
        self.register_buffer("rows", torch.stack(pairs), persistent=False)

    def _vectors(self, domain: Domain, user: Tensor) -> Tensor:
        """The users' shared and own vectors, as [users, 1, 2, dim]."""
        return take(self.users, self.rows[DOMAINS.index(domain), user, None])

    def _scores(self, users: Tensor, items: Tensor) -> Tensor:
        products = users * items[..., None, :]
        shared, own = self.attention(products).squeeze(-1).unbind(-1)
        of_shared, of_own = (products @ self.output).unbind(-1)
        return of_own.lerp(of_shared, (shared - own).sigmoid())

    def _domain_loss(self, domain: Domain, batch: Triples) -> Tensor:
        users = self._vectors(domain, batch.user)
        items = take(self.items[domain], batch.items)
        return bce(self._scores(users, items)) + self.l2 * (l2(users) / 2 + l2(items))

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        return self._domain_loss("source", batch["source"]) + self._domain_loss("target", batch["target"])

    def scorer(self, domain: Domain, history: History) -> Scorer:
        def score(user: Tensor, item: Tensor | slice) -> Tensor:
            items = self.items[domain][item]
            pairs = max(1, PAIR_BLOCK[items.device.type] // (2 * items.shape[1]))
            blocks = self._vectors(domain, user).split(max(1, pairs // len(items)))
            return torch.cat([torch.cat([self._scores(x, part) for part in items.split(pairs)], 1) for x in blocks])

        return PairScorer(score)
