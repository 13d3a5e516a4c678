"""The signal of recent popularity."""

import numpy as np
import torch

from cdrec.data.history import Interactions
from cdrec.data.products import joined_sources, on_target_products
from cdrec.data.queries import Queries
from cdrec.graph.mass import DenseMass
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext
from cdrec.models.layers import take

_LATEST_SHARES = (0.02, 0.1, 0.3)  # of the rows


class Trend(Signal):
    """Recent popularity: an item's counts among the domain's latest events, and in the sources over that time."""

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        return context.history.protocol.ends_at_one_moment

    @classmethod
    def instances(cls, context: SignalContext) -> list[Signal]:
        history = context.history.every_event
        events = [history[context.domain]]
        events += [on_target_products(history)] if joined_sources(history) else []
        return [cls(context, each) for each in events if cls.applies(context)]

    def __init__(self, context: SignalContext, rows: Interactions) -> None:
        starts = np.quantile(context.history.every_event[context.domain].time, 1 - np.array(_LATEST_SHARES))
        counts = np.stack([np.bincount(rows.item[rows.time >= start], minlength=rows.n_items) for start in starts], 1)
        self.counts = torch.from_numpy(counts).to(context.device, torch.float32)
        self.chances = DenseMass(self.counts[:, 1:2]).shares()

    def __call__(self, queries: Queries) -> Evidence:
        return Evidence([self.chances], lambda candidates: [take(self.counts, candidates.items).log1p_()])
