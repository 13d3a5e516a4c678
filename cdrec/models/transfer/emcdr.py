"""EMCDR (Man et al., IJCAI 2017): a map from a user's source vector to the target's space."""

from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import History
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.transfer.user_map import UserMap
from cdrec.nn.mlp import tanh_map


class EMCDR(UserMap):
    """One map `f` for all users, fitted by `mean (f(p_source) - p_target)^2` over the users of both domains."""

    replayable = True

    def __init__(self, history: History, source: BPRMF, target: BPRMF, *, hidden: int) -> None:
        super().__init__(history, source, target)
        self.map = tanh_map(source.table.shape[1], hidden)

    def mapped(self, user: Tensor) -> Tensor:
        return self.map(self.source.table[user])

    def loss(self, batch: tuple[Tensor]) -> Tensor:
        (user,) = batch
        return F.mse_loss(self.mapped(user), self.target.table[user])
