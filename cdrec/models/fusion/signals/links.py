"""The signal of walks over the dataset's item links."""

import numpy as np
import torch
from scipy import sparse

from cdrec.data.queries import Queries
from cdrec.graph.walks import ItemWalk
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext, lifts
from cdrec.models.layers import take


class Links(Signal):
    """Walks from the user's items along the links, against them, and both ways."""

    reason = "the two are linked"

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        return context.links is not None

    def __init__(self, context: SignalContext) -> None:
        device = context.device
        links = context.links
        if links is None or context.domain != "target":
            links = sparse.csr_array((context.history[context.domain].n_items,) * 2, dtype=np.float32)
        self.columns = context.columns
        self.walks = [
            (ItemWalk(edges, device, context.pruned), n)
            for edges, n in ((links, 1), (links.T, 1), (links + links.T, 3))
        ]
        self.degrees = torch.from_numpy(np.stack([links.sum(axis=0), links.sum(axis=1)], 1)).to(device).log1p()

    def __call__(self, queries: Queries) -> Evidence:
        start = queries.weights()[:, self.columns]
        steps = [mass for walk, count in self.walks for mass in walk.steps(start, count)]
        return Evidence(
            [steps[2].shares(), steps[3].shares()],
            lambda candidates: [lifts(steps, candidates), take(self.degrees, candidates.items)],
        )
