"""iALS's half-epoch, solved for many rows at once.

For a row with the interactions `I`, and the other side's vectors `V`, it gives
`(V_I^T V_I + unobserved V^T V + penalty) ^ -1 sum(V_I)`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from cdrec.models.layers import take
from cdrec.nn.linear import linear

_BLOCK = {"cpu": 1 << 19, "cuda": 1 << 26}  # gathered values held at once
_PADDING_RATIO = 1.25


@dataclass(frozen=True)
class Objective:
    """The weights of iALS's loss.

    Squared error to 1 on the interactions, `unobserved` times that to 0 on all pairs, and a penalty.
    """

    unobserved: float
    penalty: float
    frequency_power: float

    def penalties(self, degree: Any, n_others: int) -> Any:
        return self.penalty * (degree + self.unobserved * n_others) ** self.frequency_power


class OneRow:
    """The plain formula, for a single row. It needs no pass over the other side's vectors."""

    def __init__(self, others: Tensor, objective: Objective) -> None:
        self.others = others.detach().cpu().numpy()
        self.objective = objective
        self.of_all = objective.unobserved * (self.others.T @ self.others)

    def solve(self, columns: np.ndarray) -> Tensor:
        own = self.others[columns]
        system = own.T @ own + self.of_all
        system.flat[:: len(system) + 1] += self.objective.penalties(len(own), len(self.others))
        return torch.from_numpy(np.linalg.solve(system, own.sum(0))[None])


class LeastSquares:
    """The best vector for each row of a binary matrix, given the columns' vectors."""

    def __init__(self, matrix: sparse.csr_array, objective: Objective, dim: int, device: torch.device) -> None:
        degree = np.diff(matrix.indptr)
        n_columns = matrix.shape[1]
        self.unobserved = objective.unobserved
        self.n_interactions = matrix.nnz
        self.penalties = objective.penalties(torch.from_numpy(degree).to(device, torch.float32), n_columns)
        # Rows of about one degree are solved together. Padding points at a vector of zeros.
        self.blocks: list[tuple[Tensor, Tensor]] = []
        size_class = np.where(degree > 0, np.log(degree.clip(1)) // np.log(_PADDING_RATIO), -1)
        for each in np.unique(size_class[degree > 0]):
            rows = np.flatnonzero(size_class == each)
            slots = np.arange(degree[rows].max())
            columns = matrix.indices.take(matrix.indptr[rows, None] + slots, mode="clip")
            columns = np.where(slots < degree[rows, None], columns, n_columns)
            count = max(1, _BLOCK[device.type] // (len(slots) * dim))
            self.blocks += zip(*(torch.from_numpy(x).to(device).split(count) for x in (rows, columns)), strict=True)

    def solve(self, others: Tensor) -> tuple[Tensor, float]:
        """Solve for all rows' vectors. Also gives the objective, without the penalty on `others`.

        In the eigenbasis of the Gram matrix, all that is not an interaction is diagonal. A row with fewer interactions
        than dimensions then needs only a system of that size (Woodbury).
        """
        spectrum, basis = (part.float() for part in torch.linalg.eigh(linear(others.T, others.T).double()))
        rotated = nn.functional.pad(linear(others, basis.T), (0, 0, 0, 1))
        spectrum = self.unobserved * spectrum.clamp(min=0)
        solved = others.new_zeros(len(self.penalties), len(basis))
        explained = others.new_zeros(())
        for rows, columns in self.blocks:
            scale = (spectrum + self.penalties[rows, None]).rsqrt_()
            own = take(rotated, columns).mul_(scale[:, None])
            if columns.shape[1] < len(basis):
                vectors = (_ridge(own @ own.mT, own.new_ones(columns.shape))[:, None] @ own)[:, 0]
            else:
                vectors = _ridge(own.mT @ own, own.sum(1))
            explained += (own.sum(1) * vectors).sum()
            solved[rows] = vectors.mul_(scale)
        return linear(solved, basis), self.n_interactions - explained.item()


def _ridge(products: Tensor, right: Tensor) -> Tensor:
    """Solves `(products + I) x = right`."""
    if products.shape[1] == 1:
        return right / (products[:, 0] + 1)
    products.diagonal(dim1=1, dim2=2).add_(1)
    return torch.linalg.solve_ex(products, right).result
