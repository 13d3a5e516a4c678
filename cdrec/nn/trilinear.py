"""The trilinear similarity `w . [a; b; a * b]` of all pairs, as one batched matrix product."""

import torch
from torch import Tensor


def trilinear_scores(weights: Tensor, others: Tensor, states: Tensor) -> Tensor:
    """`w . [a; b; a * b]` for each `a` of `others` and each `b` of `states`, without a vector for each pair.

    `weights` is [3, dim], `others` [rows, m, dim], `states` [rows, roles, n, dim], and the result [rows, roles, n, m].
    """
    of_other, of_state, of_product = weights
    flat = torch.baddbmm((others @ of_other)[:, None], states.flatten(1, 2), (others * of_product + of_state).mT)
    return flat.unflatten(1, states.shape[1:3])
