"""The frame of EMCDR, PTUPCDR and SSCDR: a map between the user vectors of two frozen factorisations."""

from typing import Literal

import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.models.base import Model, Scorer
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.layers import dot_scorer, in_blocks

Mapped = Literal["cold", "all"]
_USERS_AT_ONCE = 4096


class UserMap(Model):
    """`score(u, i) = mapped(u) . q_i` for a mapped user, and else `p_target . q_i`. A subclass implements `mapped`."""

    def __init__(self, history: History, source: BPRMF, target: BPRMF) -> None:
        super().__init__()
        self.source = source.requires_grad_(False)
        self.target = target.requires_grad_(False)
        self.n_users = history.n_users
        self._in_source = history.source.user_degree > 0
        self._in_target = history.target.user_degree > 0
        self.maps: Mapped = "all"  # of the users whom the source knows; a cold one has no target rows

    def mapped(self, user: Tensor) -> Tensor:
        """The users' source vectors in the target's space."""
        raise NotImplementedError

    def vectors(self) -> list[Tensor]:
        """The vectors that rank: the users', and the target items'."""
        own, items = self.target.table.tensor_split([self.n_users])
        is_mapped = self._in_source & (~self._in_target | (self.maps == "all"))
        mapped = in_blocks(self.mapped, _USERS_AT_ONCE)(torch.arange(self.n_users, device=own.device))
        return [mapped.where(torch.from_numpy(is_mapped[:, None]).to(own.device), own), items]

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return dot_scorer(*self.vectors())
