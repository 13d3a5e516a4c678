"""The signal of a sequence model's predictions."""

from typing import cast

import torch

from cdrec.data.queries import Queries
from cdrec.graph.mass import DenseMass
from cdrec.models.base import Model
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext


class NextItem(Signal):
    """A sequence model's next-item probabilities, and its confidence."""

    reason = "often chosen next"
    reads_known = True

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        return context.sequence_model is not None

    def __init__(self, context: SignalContext) -> None:
        self.scorer = cast(Model, context.sequence_model).eval().scorer(context.domain, context.known)
        self.device = context.device

    def __call__(self, queries: Queries) -> Evidence:
        logs = self.scorer(torch.from_numpy(queries.user).to(self.device)).log_softmax(1)
        certainty = logs.amax(1)[:, None, None]
        return Evidence(
            [DenseMass(logs.exp().mul_(3).T)], lambda candidates: [DenseMass(logs.T).at(candidates), certainty]
        )
