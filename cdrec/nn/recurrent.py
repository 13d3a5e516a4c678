"""Recurrent layers."""

import torch
from torch import Tensor, nn

from cdrec.nn.dropout import dropout
from cdrec.nn.linear import linear


class Recurrent(nn.Module):
    """A GRU with input dropout, which gives its state after every event."""

    def __init__(self, inputs: int, hidden: int, dropout: float = 0) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, hidden, batch_first=True)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(dropout(x, self.dropout, self.training))[0]


class GatedUpdate(nn.GRUCell):
    """A GRU cell that equals `torch.nn.GRUCell`, on the faster matrix product."""

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        assert hx is not None
        widths = [2 * self.hidden_size, self.hidden_size]
        gates, new = linear(input, self.weight_ih, self.bias_ih).split(widths, dim=-1)
        own_gates, own = linear(hx, self.weight_hh, self.bias_hh).split(widths, dim=-1)
        reset, keep = (gates + own_gates).sigmoid_().chunk(2, dim=-1)
        return torch.addcmul(new, reset, own).tanh_().lerp(hx, keep)
