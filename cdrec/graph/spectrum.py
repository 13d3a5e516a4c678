"""The leading eigenvectors (modes) of the walk between users: a spectral embedding of the users."""

import torch
from torch import Tensor

from cdrec.graph.walks import UserWalk

_SPARE_MODES = 16
_ROUNDS = 5
_STEPS_A_ROUND = 3
_SHIFT = 0.05  # without its diagonal the walk has negative eigenvalues, which must not win


def leading_modes(walk: UserWalk, count: int) -> Tensor:
    """The walk's leading eigenvectors as users x `count`, by subspace iteration.

    The first, which only follows activity, is left out. Columns of zeros stand for modes that a small graph lacks.
    """
    n_users = len(walk.scale)
    basis = torch.randn(n_users, min(n_users, 1 + count + _SPARE_MODES)).to(walk.device)
    for _ in range(_ROUNDS):
        for _ in range(_STEPS_A_ROUND):
            basis = walk.product(basis).add_(basis, alpha=_SHIFT)
        basis = torch.linalg.qr(basis).Q.contiguous()
    values, rotation = torch.linalg.eigh(basis.T @ walk.product(basis))
    modes = (basis @ (rotation * (values > 1e-6))).flip(1)[:, 1 : count + 1]
    return torch.nn.functional.pad(modes, (0, count - modes.shape[1]))
