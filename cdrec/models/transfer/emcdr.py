"""EMCDR (Man et al., IJCAI 2017): a map from a user's source vector to the target's space."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import Domain, History
from cdrec.models.base import Model, Scorer
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.layers import dot_scorer
from cdrec.nn.mlp import Dense

Mapped = Literal["cold", "all"]


class EMCDR(Model):
    """A learned map `f` between the user vectors of two frozen factorisations.

        loss = mean (f(p_source) - p_target)^2, over the users of both domains
        score(u, i) = f(p_source) . q_i for a mapped user, and else p_target . q_i

    `f` has one tanh layer. With a `hidden` width of 0 it is a matrix.
    """

    replayable = True

    def __init__(self, history: History, source: BPRMF, target: BPRMF, *, hidden: int, mapped: Mapped) -> None:
        super().__init__()
        self.source = source.requires_grad_(False)
        self.target = target.requires_grad_(False)
        self.n_users = history.n_users
        dim = source.table.shape[1]
        self.map = (
            nn.Sequential(Dense(dim, hidden), nn.Tanh(), Dense(hidden, dim)) if hidden else Dense(dim, dim, bias=False)
        )
        self.is_mapped = (history.source.user_degree > 0) & ((history.target.user_degree == 0) | (mapped == "all"))

    def loss(self, batch: tuple[Tensor]) -> Tensor:
        (user,) = batch
        return F.mse_loss(self.map(self.source.table[user]), self.target.table[user])

    def scorer(self, domain: Domain, history: History) -> Scorer:
        own, items = self.target.table.tensor_split([self.n_users])
        is_mapped = torch.from_numpy(self.is_mapped[:, None]).to(own.device)
        return dot_scorer(torch.where(is_mapped, self.map(self.source.table[: self.n_users]), own), items)
