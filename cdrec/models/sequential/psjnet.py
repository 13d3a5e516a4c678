"""PSJNet-II's bridge (Sun et al., TKDE 2023): split into a state for each role, transfer each, and join them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cdrec.models.layers import beside, table
from cdrec.models.sequence import Prefixes
from cdrec.models.sequential.pinet import RoleBridge
from cdrec.models.sequential.two_flows import Flow
from cdrec.nn.attention import masked_softmax
from cdrec.nn.mlp import Dense
from cdrec.nn.trilinear import trilinear_scores


class SplitJoinBridge(RoleBridge):
    """PSJNet's split and join units, with pi-Net's gate `f_r` and candidate `c_r` on each role's own state.

    s_(r,t) = (f_r * c_r + idle * s_(r,t-1)) / (idle + sum_r f_r)
    sent = join over the roles of (join over time of GRU(s_(r,1) ... s_(r,t)))
    join(v) = sum_n softmax_n(max over the other domain's states y of w . [y; v_n; y * v_n]) v_n
    """

    def __init__(self, dim: int, roles: int) -> None:
        super().__init__(dim, roles)
        self.idle_of_events = Dense(2 * dim, dim)
        self.idle_of_state = table(dim, dim)
        self.idle_of_role = table(roles, dim)
        self.over_time = table(3, dim)
        self.over_roles = table(3, dim)

    def split(self, own: Tensor, other: Tensor) -> Tensor:
        """Each role's state after each event: [rows, roles, events, dim].

        The idle gate is the paper's "no role" gate.
        """
        events, roles = self.drives(own, other)
        idles = self.idle_of_events(torch.cat([own, other], dim=2))
        states = [own.new_zeros(len(own), *self.roles.shape)]
        for event, idle in zip(events, idles.split(1, dim=1), strict=True):
            gate, candidate = (event + roles + states[-1] @ self.of_state).chunk(2, dim=2)
            idle = (idle + (states[-1] @ self.idle_of_state * self.idle_of_role).sum(1, keepdim=True)).sigmoid()
            gate = gate.sigmoid()
            total = idle + gate.sum(1, keepdim=True) + 1e-10
            states.append(torch.addcmul(gate * candidate.tanh(), idle, states[-1]) / total)
        return torch.stack(states[1:], dim=2)

    def forward(self, own: Flow, other: Flow, at: Prefixes) -> Tensor:
        """The vector that each prefix sends to the other domain.

        The join reads a whole input, so it is taken at every slot, over the events up to that slot.
        """
        split = self.split(own.states, other.before_each(own))
        moved = self.transfer(split.flatten(0, 1)).view_as(split)
        _, roles, events, _ = moved.shape
        seen = beside(other.view.count, moved)
        # Entry 0 is the zero state, which stands in until the other domain has an event.
        others = F.pad(other.states, (0, 0, 1, 0))
        matches = trilinear_scores(self.over_time, others, moved)
        best = torch.cat([matches[..., :1], matches[..., 1:].cummax(3).values], dim=3)
        best = best.gather(3, seen[:, None, None].expand(-1, roles, events, -1)).mT
        by_role = masked_softmax(best, _first(beside(own.view.count, moved), events)[:, None]) @ moved
        usable = torch.cat([(seen == 0)[..., None], _first(seen, other.states.shape[1])], dim=2)
        logits = (
            trilinear_scores(self.over_roles, others, by_role).masked_fill(~usable[:, None], -torch.inf).max(3).values
        )
        return at.of((logits.softmax(1)[..., None] * by_role).sum(1))


def _first(counts: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=counts.device) < counts[..., None]
