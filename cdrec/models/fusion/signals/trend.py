"""The signal of recent popularity."""

import numpy as np
import torch

from cdrec.data.queries import Queries
from cdrec.graph.walks import as_shares
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext
from cdrec.models.layers import take

_LATEST_SHARES = (0.02, 0.1, 0.3)  # of the rows


class Trend(Signal):
    """Recent popularity: an item's counts among the domain's latest events."""

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        return context.history.protocol.ends_at_one_moment

    def __init__(self, context: SignalContext) -> None:
        rows = context.history[context.domain]
        starts = np.quantile(rows.time, 1 - np.array(_LATEST_SHARES))
        counts = np.stack([np.bincount(rows.item[rows.time >= start], minlength=rows.n_items) for start in starts], 1)
        self.counts = torch.from_numpy(counts).to(context.device, torch.float32)
        self.chances = as_shares(self.counts[:, 1:2])

    def __call__(self, queries: Queries) -> Evidence:
        return Evidence(self.chances, lambda candidates: [take(self.counts, candidates).log1p_()])
