"""The signal of popularity, and users' activity."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, other_than
from cdrec.data.queries import Queries
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext
from cdrec.models.layers import take


class Activity(Signal):
    """Popularity, and how active and how mainstream in each domain the user is, and the item's users are."""

    def __init__(self, context: SignalContext) -> None:
        history = context.history
        domain = context.domain
        to_items = context.to_items
        self.device = context.device
        columns = []
        for each in (domain, other_than(domain)):
            column = np.zeros((history.n_items, 2), np.float32)
            column[history.pooled_items(DOMAINS, each)] = np.log(history[each].item_degree.clip(1))[:, None] ** [0, 1]
            columns.append(column)
        self.counted = np.hstack(columns)
        self.is_target = float(domain == "target")
        of_users = to_items.users_of_items.mean(self._profiles(history.pooled(DOMAINS)))
        # After a filter on rare items, one with few training rows must have held-out ones, so low counts look alike.
        usual = 1 + int(np.bincount(history[domain].item_degree, minlength=2)[1:].argmax())
        self.items = torch.cat([to_items.users_of_items.degree.clamp(min=usual).log(), of_users], dim=1)

    def _profiles(self, owned: sparse.csr_array) -> Tensor:
        counts, popularity = torch.from_numpy(owned @ self.counted).to(self.device).unflatten(1, (2, 2)).unbind(2)
        return torch.cat([counts.log1p(), popularity / counts.clamp(min=1)], dim=1)

    def __call__(self, queries: Queries) -> Evidence:
        users = F.pad(self._profiles(queries.weights()), (0, 1), value=self.is_target)
        return Evidence([], lambda candidates: [take(self.items, candidates.items), users[:, None]])
