"""Hand-tuned operations against the plain formulas in their docstrings, in values and gradients."""

import pytest
import torch
from helpers import assert_close
from plain_models import assert_same_function
from torch.nn import functional as F

from cdrec.nn.bilinear import sum_and_product
from cdrec.nn.cross import cross_layer, split_cross_layer
from cdrec.nn.mlp import finish_mlp, linear_stack, split_tower
from cdrec.nn.noise import NoisePool, perturb_
from cdrec.nn.recurrent import GatedUpdate
from cdrec.nn.trilinear import trilinear_scores


def leaves(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def test_sum_and_product():
    nodes, messages = leaves((6, 4), (6, 4))
    assert_same_function(sum_and_product(nodes, messages), nodes + messages + messages * nodes, nodes, messages)


def test_trilinear_scores():
    weights, others, states = leaves((3, 4), (2, 5, 4), (2, 3, 6, 4))
    a, b = torch.broadcast_tensors(others[:, None, None], states[..., None, :])
    plain = torch.cat([a, b, a * b], dim=-1) @ weights.flatten()
    assert_same_function(trilinear_scores(weights, others, states), plain, weights, others, states)


@pytest.mark.parametrize("split", [False, True])
def test_a_cross_layer(split):
    inputs = leaves((5, 4), 5, (5, 4), 5, (5, 4), (7, 2), (7, 2), (7, 2))
    weight, bias, other_weight, other_bias, cross, users, own, other = inputs
    a = torch.cat([users, own], 1)
    b = torch.cat([users, other], 1)
    plain = torch.cat([a @ weight.T + b @ cross.T + bias, b @ other_weight.T + a @ cross.T + other_bias], 1)
    layer = cross_layer((weight, bias), (other_weight, other_bias), cross)
    ours = sum(split_cross_layer(layer, users, own, other)) if split else F.linear(torch.cat([a, b], 1), *layer)
    assert_same_function(ours, plain, *inputs)


def test_a_split_tower_is_an_mlp_over_both_vectors():
    tower = linear_stack([6, 5, 4, 1])
    users, items = leaves((7, 3), (7, 3))
    user_part, item_part, rest = split_tower(tower, users, items)
    plain = tower[2](tower[1](tower[0](torch.cat([users, items], 1)).relu()).relu())[:, 0]
    assert_same_function(finish_mlp(user_part + item_part, rest), plain, users, items, *tower.parameters())


def test_noise_is_added_away_from_zero():
    (x,) = leaves((6, 4))
    noise = NoisePool(x, 0.2).sample()
    assert_close(noise.norm(dim=1), [0.2] * 6)
    ours = x.clone()
    perturb_(ours, noise)
    assert_same_function(ours.square(), (x + x.sign() * noise).square(), x)


def test_the_gated_update_is_torchs_cell():
    cell = GatedUpdate(6, 3)
    x, state = leaves((5, 6), (5, 3))
    assert_same_function(cell(x, state), torch.nn.GRUCell.forward(cell, x, state), x, state, *cell.parameters())
