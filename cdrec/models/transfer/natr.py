"""NATR (Gao et al., WWW 2019): attention over frozen source vectors, and a gate between them and the target's own."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from cdrec.data.history import Domain, History
from cdrec.data.sequences import PADDING
from cdrec.errors import CdrecError
from cdrec.models.base import Model, PairScorer, Scorer, Triples
from cdrec.models.layers import latest_of_each, table, take
from cdrec.models.losses import bce, l2
from cdrec.nn.attention import masked_softmax
from cdrec.nn.linear import linear
from cdrec.nn.mlp import Dense

Shared = Literal["items", "users"]
_OWNERS_AT_ONCE = 1024


def source_rows(history: History, shared: Shared) -> np.ndarray:
    """Each target item's or user's row in a node table of the source, or `PADDING` if the source has no rows of it."""
    if shared == "users":
        return np.where(history.source.user_degree > 0, np.arange(history.n_users), PADDING)
    rows = np.full(history.target.n_items, PADDING)
    if history.products is not None:
        listed = np.flatnonzero((history.products >= history.source.n_items) & (history.source.item_degree > 0))
        rows[history.products[listed] - history.source.n_items] = listed + history.n_users
    return rows


def more_shared(history: History, choices: tuple[Shared, ...]) -> Shared:
    """Of items and users, those whom the source knows in more of the target's rows."""
    columns = {"items": history.target.item, "users": history.target.user}
    known = {each: np.count_nonzero(source_rows(history, each)[columns[each]] != PADDING) for each in choices}
    if not any(known.values()):
        raise CdrecError(f"NATR needs {' or '.join(choices)} with training rows in both domains.")
    return max(known, key=known.__getitem__)


class NATR(Model):
    """Where items are shared, a user attends to the source vectors `s_j` of the user's target items.

        m = sum_j softmax_j(t_1 . relu(p_u * g_j)) g_j, where g_j = W s_j + b
        k = sigmoid(t_2 . relu(m * q_i) - t_2 . relu(p_u * q_i)), or 0 without any j
        score(u, i) = (k m + (1 - k) p_u) . q_i

    Where users are shared, users and items change places. The one that attends is called the owner.
    """

    replayable = True
    neighbours: Tensor

    def __init__(self, history: History, source: Tensor, shared: Shared, *, max_history: int, l2: float) -> None:
        super().__init__()
        target = history.target
        dim = source.shape[1]
        rows = source_rows(history, shared)
        self.users_attend = shared == "items"
        owner, other = (target.user, target.item) if self.users_attend else (target.item, target.user)
        known = rows[other] != PADDING
        n_owners = target.n_users if self.users_attend else target.n_items
        self.register_buffer("neighbours", latest_of_each(owner[known], other[known], n_owners, max_history), False)
        self.source = nn.Parameter(take(source, torch.from_numpy(rows.clip(0))), requires_grad=False)
        self.users = table(target.n_users, dim)
        self.items = table(target.n_items, dim)
        self.transfer = Dense(dim, dim)
        self.attention = Dense(dim, 1, bias=False)
        self.gate = Dense(dim, 1, bias=False)
        self.l2 = l2

    def _transferred(self, source: Tensor, own: Tensor, neighbours: Tensor, is_read: Tensor) -> Tensor:
        """Each owner's `m`. One without neighbours gets its own vector, which is as if `k` were 0."""
        vectors = take(source, neighbours.clamp(min=0))
        weights = masked_softmax(self.attention((own[..., None, :] * vectors).relu()).squeeze(-1), is_read)
        return (weights[..., None, :] @ vectors).squeeze(-2).where(is_read.any(-1, keepdim=True), own)

    def loss(self, batch: Triples) -> Tensor:
        sides = [(self.users, batch.user[:, None]), (self.items, batch.items)]
        (owners, owner), (others, other) = sides if self.users_attend else sides[::-1]
        own, opposite = take(owners, owner), take(others, other)
        neighbours = self.neighbours[owner]
        # The example's own row stays out, as a case's does.
        is_read = (neighbours != PADDING) & (neighbours != other[:, :1, None])
        transferred = self._transferred(self.transfer(self.source), own, neighbours, is_read)
        products = [own * opposite, transferred * opposite]
        gate = self.gate(products[1].relu() - products[0].relu()).sigmoid()
        return bce(products[0].lerp(products[1], gate).sum(2)) + self.l2 * (l2(own) + l2(opposite))

    def scorer(self, domain: Domain, history: History) -> Scorer:
        owners, others = (self.users, self.items) if self.users_attend else (self.items, self.users)
        blocks = zip(owners.split(_OWNERS_AT_ONCE), self.neighbours.split(_OWNERS_AT_ONCE), strict=True)
        source = self.transfer(self.source)
        transferred = torch.cat([self._transferred(source, own, each, each != PADDING) for own, each in blocks])
        # relu(a * b) is a+ * b+ + a- * b-, so the gate is a dot product too.
        gate = (_signed_parts(transferred) - _signed_parts(owners)) * self.gate.weight.repeat(1, 2)
        factors = [(owners, others), (transferred, others), (gate, _signed_parts(others))]
        factors = factors if self.users_attend else [(users, items) for items, users in factors]

        def score(user: Tensor, item: Tensor | slice) -> Tensor:
            plain, moved, logits = (linear(users[user], items[item]) for users, items in factors)
            return plain.lerp_(moved, logits.sigmoid_())

        return PairScorer(score)


def _signed_parts(vectors: Tensor) -> Tensor:
    return torch.cat([vectors, -vectors], dim=1).relu()
