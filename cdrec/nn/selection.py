"""The largest entries of rows, in a fraction of the time that `topk` takes on the CPU."""

import numpy as np
import torch
from torch import Tensor

_GROUP = 32
_LEAST_ENTRIES = 1 << 14
_LEAST_GROUPS = 4  # for each entry that is wanted


def top(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`rows.topk(count)`. The largest entries lie in the groups with the largest maxima, which are quick to find."""
    width = rows.shape[1]
    groups = width // _GROUP
    if rows.device.type != "cpu" or groups < _LEAST_GROUPS * count or rows.numel() < _LEAST_ENTRIES:
        values, columns = rows.topk(count)
        return values, columns
    best = rows[:, : groups * _GROUP].unflatten(1, (_GROUP, groups)).amax(1).topk(count, sorted=False).indices
    members = (best[:, None] + groups * torch.arange(_GROUP)[:, None]).flatten(1)
    members = torch.cat([members, torch.arange(groups * _GROUP, width).expand(len(rows), -1)], dim=1)
    values, places = rows.gather(1, members).topk(count)
    return values, members.gather(1, places)


def largest(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`rows.topk(count)`, for float32 values that are 0 or more, or else all one negative number.

    NumPy's vectorised partition pays where `count` is large.
    """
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
