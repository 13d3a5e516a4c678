"""pi-Net's bridge (Ma et al., SIGIR 2019): a recurrent filter over an account's roles, then a transfer GRU."""

import torch
from torch import Tensor, nn

from cdrec.models.layers import table
from cdrec.models.sequence import Prefixes
from cdrec.models.sequential.two_flows import Flow
from cdrec.nn.mlp import Dense
from cdrec.nn.recurrent import Recurrent


class RoleBridge(nn.Module):
    """The weights that pi-Net and PSJNet share. Axes of width 2 x dim hold the gate, then the candidate."""

    def __init__(self, dim: int, roles: int) -> None:
        super().__init__()
        self.roles = table(roles, dim)
        self.of_event = Dense(dim, 2 * dim)
        self.of_role = table(dim, 2 * dim)
        self.of_state = table(dim, 2 * dim)
        self.of_other = Dense(dim, dim, bias=False)  # for the gate alone
        self.transfer = Recurrent(dim, dim)
        nn.init.ones_(self.of_event.bias)

    def drives(self, own: Tensor, other: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        """The gate's and the candidate's terms that do not depend on the state.

        They are [rows, 1, 2 x dim] for each event, and [roles, 2 x dim].
        """
        gate, candidate = self.of_event(own).chunk(2, dim=2)
        return torch.cat([gate + self.of_other(other), candidate], dim=2).split(1, dim=1), self.roles @ self.of_role


class FilterBridge(RoleBridge):
    """pi-Net's shared-account filter and transfer unit, for own states `x_t` and the other domain's `y_t`.

    f_r = sigmoid(W_f x_t + V_f y_t + U_f s_(t-1) + R_f role_r + b_f)
    c_r = tanh(W_c x_t + U_c s_(t-1) + R_c role_r + b_c)
    s_t = the mean over the roles of f_r * s_(t-1) + (1 - f_r) * c_r
    sent = GRU(s_1 ... s_t)
    """

    def filtered(self, own: Tensor, other: Tensor) -> Tensor:
        events, roles = self.drives(own, other)
        states = [torch.zeros_like(own[:, :1])]
        for event in events:
            gate, candidate = (event + states[-1] @ self.of_state + roles).chunk(2, dim=2)
            states.append(candidate.tanh().lerp(states[-1], gate.sigmoid()).mean(1, keepdim=True))
        return torch.cat(states[1:], dim=1)

    def forward(self, own: Flow, other: Flow, at: Prefixes) -> Tensor:
        return own.view.latest(self.transfer(self.filtered(own.states, other.before_each(own))), at.row, at.slot)
