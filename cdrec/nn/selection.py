"""The largest entries of rows. On the CPU, NumPy's vectorised partition takes a fraction of the time of `topk`."""

import numpy as np
import torch
from torch import Tensor


def largest(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`rows.topk(count)`, for float32 values that are 0 or more, or else all one negative number."""
    if rows.device.type != "cpu":
        values, columns = rows.topk(count)
        return values, columns
    width = rows.shape[1]
    # Such floats order as their bits do. Below those, each key holds its column, so that ties go to the first.
    keys = rows.numpy().view(np.int32).astype(np.int64)
    keys <<= 32
    keys += np.arange(width - 1, -1, -1)
    keys.partition(width - count)
    best = np.sort(keys[:, width - count :])[:, ::-1]
    return torch.from_numpy((best >> 32).astype(np.int32).view(np.float32)), torch.from_numpy(
        width - 1 - (best & 0xFFFFFFFF)
    )
