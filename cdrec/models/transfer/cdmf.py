"""CDMF (Loni et al., ECIR 2014): a factorisation machine whose features include the user's source items."""

import torch
from torch import Tensor, nn

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, table, take
from cdrec.models.losses import bpr, l2


class CDMF(Model):
    """A factorisation machine in its ranking form, trained with BPR.

        score(u, i) = w_i + (v_u + c_u) . v_i, where c_u is the mean of the user's source items' vectors

    The machine's other terms are the same for all of a user's items.
    """

    replayable = True

    def __init__(self, history: History, device: torch.device, *, dim: int, l2: float) -> None:
        super().__init__()
        self.users = table(history.n_users, dim)
        self.items = table(history.target.n_items, dim)
        self.source_items = table(history.source.n_items, dim)
        self.item_bias = nn.Parameter(torch.zeros(history.target.n_items))
        self.source = InteractionGraph(history.source, device).items_of_users
        self.l2 = l2
        self.is_trained = torch.from_numpy(history.target.user_degree[:, None] > 0).to(device)

    def _context(self, user: Tensor, totals: Tensor) -> Tensor:
        """`c_u`, the mean of the user's source items."""
        return take(totals, user) / self.source.degree[user].clamp(min=1)

    def loss(self, batch: Triples) -> Tensor:
        users = take(self.users, batch.user)
        context = self._context(batch.user, self.source.sum(self.source_items))
        items = take(self.items, batch.items)
        biases = take(self.item_bias, batch.items)
        scores = dot_scores(torch.cat([(users + context)[:, None], items], dim=1)) + biases
        return bpr(scores) + self.l2 * (l2(users) + l2(context) + l2(items) + l2(biases))

    def scorer(self, domain: Domain, history: History) -> Scorer:
        source = InteractionGraph(history.source, self.users.device).items_of_users
        users = self.users * self.is_trained + source.mean(self.source_items)
        return dot_scorer(users, self.items, self.item_bias)
