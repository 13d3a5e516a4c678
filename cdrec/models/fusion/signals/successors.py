"""The signal of which item comes directly after which."""

import numpy as np
import torch
from scipy import sparse

from cdrec.data.queries import Queries
from cdrec.data.sequences import Sequences
from cdrec.graph.mass import Edges
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext

_LAST_FEW = 0.6  # what an event counts beside the next one


class Successors(Signal):
    """How often the candidate directly followed the user's last item, also in the same visit, and the last few.

    Unlike `Transitions` it gives counts, so that the ranker can tell a habit from a coincidence.
    """

    reason = "often chosen next"

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        return context.history.by_time

    def __init__(self, context: SignalContext) -> None:
        history = context.history
        events = history.every_event.timeline()
        follows = np.diff(Sequences.of(history).sequence_of_event) == 0

        def counts(among: np.ndarray) -> Edges:
            pairs = events.item[:-1][among], events.item[1:][among]
            matrix = sparse.csr_array((np.ones(among.sum()), pairs), (history.n_items,) * 2)
            return Edges(matrix[:, context.columns], context.device, context.pruned)

        self.after = counts(follows)
        self.at_once = counts(follows & (np.diff(events.time) == 0))

    def __call__(self, queries: Queries) -> Evidence:
        last = queries.weights(0)
        votes = (
            self.after.first_step(last),
            self.at_once.first_step(last),
            self.after.first_step(queries.weights(_LAST_FEW)),
        )
        return Evidence([], lambda candidates: [torch.cat([each.at(candidates) for each in votes], dim=2).log1p_()])
