"""NCF-MLP (He et al., WWW 2017): for each domain an MLP over a user's and an item's vector, with one user table."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cdrec.data.history import Domain, History
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import mlp_scorer, table, take
from cdrec.models.losses import bce, l2
from cdrec.nn.mlp import finish_mlp, linear_stack, split_tower


class NCF(Model):
    """Neural collaborative filtering: `score(u, i) = MLP_domain([p_u; q_i])`, trained with binary cross-entropy."""

    replayable = True

    def __init__(
        self, history: History, domains: tuple[Domain, ...], *, dim: int, hidden: Sequence[int], l2: float
    ) -> None:
        super().__init__()
        self.domains = domains
        self.l2 = l2
        self.users = table(history.n_users, dim)
        self.items = nn.ParameterDict({domain: table(history[domain].n_items, dim) for domain in domains})
        self.towers = nn.ModuleDict({domain: linear_stack([2 * dim, *hidden, 1]) for domain in domains})

    def loss(self, batch: dict[Domain, Triples] | Triples) -> Tensor:
        batches = batch if isinstance(batch, dict) else {"target": batch}
        return torch.stack([self._domain_loss(*part) for part in batches.items()]).sum()

    def _domain_loss(self, domain: str, batch: Triples) -> Tensor:
        users = take(self.users, batch.user[:, None])
        items = take(self.items[domain], batch.items)
        user_part, item_part, rest = split_tower(self.towers[domain], users, items)
        return bce(finish_mlp(user_part + item_part, rest)) + self.l2 * (l2(users) + l2(items))

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return mlp_scorer(*split_tower(self.towers[domain], self.users, self.items[domain]))
