"""CoNet's cross connections between two towers, as one matrix product a layer."""

import torch
from torch import Tensor

from cdrec.nn.linear import linear
from cdrec.nn.mlp import Affine


def cross_layer(own: Affine, other: Affine, cross: Tensor) -> Affine:
    """One affine map from `[a; b]` to `[W_own a + H b + bias_own; W_other b + H a + bias_other]`."""
    own_weight, own_bias = own
    other_weight, other_bias = other
    weight = torch.cat([torch.cat([own_weight, cross], 1), torch.cat([cross, other_weight], 1)])
    return weight, torch.cat([own_bias, other_bias])


def split_cross_layer(layer: Affine, users: Tensor, own: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """`W [user; own; user; other] + bias` as two terms: that of the user and the `other` item, and that of `own`.

    Scoring all pairs then takes one product for each user and one for each item.
    """
    user_weight, own_weight, user_weight_again, other_weight = layer[0].chunk(4, dim=1)
    context = linear(users, user_weight + user_weight_again, layer[1]) + linear(other, other_weight)
    return context, linear(own, own_weight)
