"""PTUPCDR (Zhu et al., WSDM 2022): a map of each user's own, made from that user's source items."""

from torch import Tensor, nn

from cdrec.data.history import History
from cdrec.data.sequences import PADDING
from cdrec.models.base import Triples
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.layers import latest_of_each, take
from cdrec.models.losses import bpr
from cdrec.models.transfer.user_map import UserMap
from cdrec.nn.attention import masked_softmax
from cdrec.nn.mlp import Dense

_HISTORY = 20


class PTUPCDR(UserMap):
    """A meta network turns a user's latest source items into the matrix that maps that user.

        c_u = sum_j softmax_j(v . relu(W q_j + b)) q_j
        score(u, i) = (p_source M_u) . q_i, where M_u = MLP(c_u)

    It is trained on the target's rows with BPR, and never fits `p_target`.
    """

    replayable = True
    latest: Tensor

    def __init__(self, history: History, source: BPRMF, target: BPRMF, *, hidden: int) -> None:
        super().__init__(history, source, target)
        dim = source.table.shape[1]
        rows = history.source
        self.register_buffer("latest", latest_of_each(rows.user, rows.item, rows.n_users, _HISTORY), persistent=False)
        self.attention = nn.Sequential(Dense(dim, dim), nn.ReLU(), Dense(dim, 1, bias=False))
        self.meta = nn.Sequential(Dense(dim, hidden), nn.ReLU(), Dense(hidden, dim * dim))

    def mapped(self, user: Tensor) -> Tensor:
        latest = self.latest[user]
        items = take(self.source.table, latest + self.n_users)
        weights = masked_softmax(self.attention(items).squeeze(2), latest != PADDING)
        bridges = self.meta((weights[..., None] * items).sum(1)).unflatten(1, (items.shape[2], -1))
        return (self.source.table[user, None] @ bridges).squeeze(1)

    def loss(self, batch: Triples) -> Tensor:
        items = take(self.target.table, batch.items + self.n_users)
        return bpr((self.mapped(batch.user)[:, None] * items).sum(2))
