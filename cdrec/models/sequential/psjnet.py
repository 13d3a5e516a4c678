"""PSJNet-II's bridge (Sun et al., TKDE 2023): split into a state for each role, transfer each, and join them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.models.layers import beside, table
from cdrec.models.sequential.base import Prefixes
from cdrec.models.sequential.pinet import RoleBridge
from cdrec.models.sequential.two_flows import Flow
from cdrec.nn.attention import masked_softmax
from cdrec.nn.mlp import Dense


class SplitJoinBridge(RoleBridge):
    def __init__(self, dim: int, roles: int) -> None:
        super().__init__(dim, roles)
        self.idle_of_events = Dense(2 * dim, dim)
        self.idle_of_state = table(dim, dim)
        self.idle_of_role = table(roles, dim)
        self.over_time = table(3, dim)
        self.over_roles = table(3, dim)

    def split(self, own: Tensor, other: Tensor) -> Tensor:
        """[rows, roles, events, dim]. The idle gate is the paper's "no role" gate."""
        (events, roles) = self.drives(own, other)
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
        """The join reads a whole input, so it is taken at every slot, over the events up to that slot."""
        split = self.split(own.states, other.before_each(own))
        moved = self.transfer(split.flatten(0, 1)).view_as(split)
        (_, roles, events, _) = moved.shape
        seen = beside(other.view.count, moved)
        # Entry 0 is the zero state, which stands in until the other domain has an event.
        others = F.pad(other.states, (0, 0, 1, 0))
        matches = _similarities(self.over_time, others, moved)
        best = torch.cat([matches[..., :1], matches[..., 1:].cummax(3).values], dim=3)
        best = best.gather(3, seen[:, None, None].expand(-1, roles, events, -1)).mT
        by_role = masked_softmax(best, _first(beside(own.view.count, moved), events)[:, None]) @ moved
        usable = torch.cat([(seen == 0)[..., None], _first(seen, other.states.shape[1])], dim=2)
        merits = _similarities(self.over_roles, others, by_role).masked_fill(~usable[:, None], -torch.inf).max(3).values
        return at.of((merits.softmax(1)[..., None] * by_role).sum(1))


def _similarities(weights: nn.Parameter, others: Tensor, states: Tensor) -> Tensor:
    """`w . [a; b; a * b]` for each state b [rows, roles, n, dim] and each of the others a: [rows, roles, n, others]."""
    of_other, of_state, of_product = weights
    flat = torch.baddbmm((others @ of_other)[:, None], states.flatten(1, 2), (others * of_product + of_state).mT)
    return flat.unflatten(1, states.shape[1:3])


def _first(counts: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=counts.device) < counts[..., None]
