"""DTCDR (Zhu et al., CIKM 2019): what both domains know gets the element-wise maximum of its two vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import mlp_scorer, table, take
from cdrec.models.losses import bce, l2
from cdrec.nn.mlp import finish_mlp, linear_stack, split_tower


class DTCDR(Model):
    """Dual-target recommendation: `score(u, i) = MLP_domain([max(p_source, p_target); max(q_source, q_target)])`.

    A user or product with rows in one domain alone has that domain's vector. The loss is binary cross-entropy.
    """

    domains = DOMAINS
    replayable = True
    user_rows: Tensor
    item_rows: Tensor

    def __init__(
        self, history: History, *, dim: int, hidden: Sequence[int], dropout: float, source_weight: float, l2: float
    ) -> None:
        super().__init__()
        self.users = table(2 * history.n_users, dim)  # the source's, then the target's
        self.items = table(history.n_items, dim)
        self.towers = nn.ModuleDict({domain: linear_stack([2 * dim, *hidden, 1]) for domain in DOMAINS})
        self.slices = {domain: history.pooled_items(DOMAINS, domain) for domain in DOMAINS}
        users = np.arange(2 * history.n_users).reshape(2, -1).T
        for name, rows, degrees in (
            ("user_rows", users, [history[domain].user_degree for domain in DOMAINS]),
            ("item_rows", _listings(history), [history[domain].item_degree for domain in DOMAINS]),
        ):
            is_trained = np.concatenate(degrees)[rows] > 0
            self.register_buffer(name, torch.from_numpy(np.where(is_trained, rows, rows[:, ::-1])), persistent=False)
        self.dropout = dropout
        self.source_weight = source_weight
        self.l2 = l2

    def _domain_loss(self, domain: Domain, batch: Triples) -> Tensor:
        users = _combined(self.users, self.user_rows[batch.user[:, None]])
        items = _combined(self.items, self.item_rows[self.slices[domain]][batch.items])
        user_part, item_part, rest = split_tower(self.towers[domain], users, items)
        scores = finish_mlp(user_part + item_part, rest, self.dropout, self.training)
        return bce(scores) + self.l2 * (l2(users) + l2(items))

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        source, target = (self._domain_loss(domain, batch[domain]) for domain in DOMAINS)
        return target.lerp(source, self.source_weight)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        items = _combined(self.items, self.item_rows[self.slices[domain]])
        return mlp_scorer(*split_tower(self.towers[domain], _combined(self.users, self.user_rows), items))


def _combined(vectors: Tensor, pairs: Tensor) -> Tensor:
    return torch.maximum(*take(vectors, pairs).unbind(-2))


def _listings(history: History) -> np.ndarray:
    """Each pooled item, beside the other domain's item of the same product, or else beside itself."""
    own = np.arange(history.n_items)
    other = own.copy()
    if history.products is not None:
        shared = np.flatnonzero(history.products >= history.source.n_items)
        other[shared] = history.products[shared]
        other[history.products[shared]] = shared
    return np.column_stack([own, other])
