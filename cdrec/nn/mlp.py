"""Dense layers, and networks of them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from torch import Tensor, nn

from cdrec.nn.dropout import dropout
from cdrec.nn.linear import linear

Affine = tuple[Tensor, Tensor]  # weight and bias


class Dense(nn.Linear):
    """A linear layer with Xavier's weights, a bias of zero, and the faster matrix product."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def tanh_map(dim: int, hidden: int) -> nn.Module:
    """A map between two spaces with one tanh layer, or a matrix if `hidden` is 0."""
    return nn.Sequential(Dense(dim, hidden), nn.Tanh(), Dense(hidden, dim)) if hidden else Dense(dim, dim, bias=False)


def linear_stack(widths: Sequence[int]) -> nn.ModuleList:
    return nn.ModuleList(Dense(inputs, outputs) for inputs, outputs in pairwise(widths))


def affine_maps(stack: Iterable[nn.Module]) -> list[Affine]:
    return [(layer.get_parameter("weight"), layer.get_parameter("bias")) for layer in stack]


def split_tower(tower: nn.Module, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor, list[Affine]]:
    """Split an MLP over [user; item] into its first layer's user term, its item term, and its other layers.

    `W [u; i] + b = (W_u u + b) + W_i i`, so scoring all pairs needs no first product for each pair.
    """
    (weight, bias), *rest = affine_maps(tower.children())
    user_weight, item_weight = weight.chunk(2, dim=1)
    return linear(users, user_weight, bias), linear(items, item_weight), rest


def finish_mlp(first: Tensor, layers: Sequence[Affine], rate: float = 0, training: bool = False) -> Tensor:
    """The logit of a ReLU network, from its first layer's output (which is overwritten) and its other layers."""
    for weight, bias in layers:
        first = linear(dropout(first.relu_(), rate, training), weight, bias)
    return first.squeeze(-1)
