"""The signal of the pauses and domains of a user's latest events."""

import numpy as np
import torch

from cdrec.data.queries import Queries
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext

_DAY = 86_400
_RECENCIES = (0, 0.8)  # the last event, and the last dozen or so


class Pace(Signal):
    """The time gap before the user's latest event, and this domain's share of the recent events."""

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        return context.history.has_times

    def __init__(self, context: SignalContext) -> None:
        self.columns = context.columns
        self.device = context.device

    def __call__(self, queries: Queries) -> Evidence:
        pause = np.log1p(np.nan_to_num(queries.pause).clip(0) / _DAY)
        shares = [queries.weights(recency)[:, self.columns].sum(axis=1) * (1 - recency) for recency in _RECENCIES]
        users = torch.from_numpy(np.stack([pause, pause == 0, *shares], axis=1)).to(self.device, torch.float32)
        return Evidence([], lambda candidates: [users[:, None]])
