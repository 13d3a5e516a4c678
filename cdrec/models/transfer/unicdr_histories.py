"""UniCDR's inputs: a random subset of a user's items in training, and the latest items at test."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Interactions

_IN_TRAINING = 10
_KEPT_TENTHS = 9
_AT_TEST = 50


class PaddedItems(NamedTuple):
    """Some of each user's items, and a mask of the slots that are not padding. Both are [users, slots]."""

    items: Tensor
    is_real: Tensor


class UserHistories:
    """The users' items in one domain, as rows of the pooled item table."""

    def __init__(self, rows: Interactions, first_item: int, device: torch.device) -> None:
        self.user = rows.user
        self.first_item = first_item
        self.items = torch.from_numpy(rows.item + first_item).to(device)
        self.degree = torch.from_numpy(rows.user_degree).to(device)
        self.start = self.degree.cumsum(0) - self.degree
        self.shuffled = self.items

    def shuffle(self, rng: np.random.Generator) -> None:
        order = np.argsort(self.user << 32 | rng.integers(2**32, size=len(self.user)))
        self.shuffled = self.items[torch.from_numpy(order).to(self.items.device)]

    def _window(self, items: Tensor, user: Tensor, offset: Tensor, slots: Tensor) -> Tensor:
        places = self.start[user, None] + (offset + slots) % self.degree[user, None].clamp(min=1)
        return items[places.clamp(max=len(items) - 1)]

    def masked(self, user: Tensor, positive: Tensor | None = None) -> PaddedItems:
        """A random subset of each user's items, without the `positive`.

        It is smaller than the history, so one more item can stand in for the positive.
        """
        degree = self.degree[user, None]
        slots = torch.arange(_IN_TRAINING + 1, device=user.device)
        size = (degree * _KEPT_TENTHS // 10).clamp(max=_IN_TRAINING)
        items = self._window(self.shuffled, user, torch.randint_like(degree, 1 << 30), slots)
        if positive is not None:
            items = torch.where(items == positive[:, None] + self.first_item, items.gather(1, size), items)
        return PaddedItems(items[:, :-1], slots[:-1] < size)

    def latest(self, user: Tensor) -> PaddedItems:
        """Each user's latest items."""
        size = self.degree[user, None].clamp(max=_AT_TEST)
        slots = torch.arange(max(1, int(size.max())), device=user.device)
        return PaddedItems(self._window(self.items, user, self.degree[user, None] - size, slots), slots < size)
