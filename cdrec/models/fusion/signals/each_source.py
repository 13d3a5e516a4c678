"""The signal of one source by itself, so that the ranker can weigh each."""

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import item_ranges
from cdrec.data.products import by_product, joined_sources, on_target_products, shares_products
from cdrec.data.queries import Queries
from cdrec.graph.mass import Candidates, Edges
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext, lifts
from cdrec.models.layers import take

_SHRINKAGE = 2
_LATEST_SHARES = (0.05, 0.25)  # of the source's events


class EachSource(Signal):
    """One step through a source: from the user's products, to those who have them there, to those people's products.

    It ends in their target items and, where the source has the target's products, in their source items too. The
    ranker also gets the user's activity in the source, and a product's popularity there.
    """

    reason = "people with like tastes chose this"

    @classmethod
    def instances(cls, context: SignalContext) -> list[Signal]:
        history = context.history
        differ = len(history.source) and (len(history.source_sizes) > 1 or shares_products(history))
        return [cls(context, name) for name in history.source_sizes if differ]

    def __init__(self, context: SignalContext, name: str) -> None:
        history = self.history = context.history
        self.device = context.device
        self.columns = item_ranges(history.source_sizes)[name]
        in_source = np.zeros(history.n_items, np.float32)
        in_source[self.columns] = 1
        owned = by_product(history, history.pooled(("source", "target")) * in_source).tocsr()
        owned.eliminate_zeros()
        weighted = owned / (owned.sum(axis=0) + _SHRINKAGE) / np.sqrt(owned.sum(axis=1) + 1)[:, None]
        self.to_users = Edges(weighted.T, self.device, context.pruned)
        ends = [history[context.domain].matrix]
        self.popularity = None
        if name in joined_sources(history):
            # The ranker takes the same features in both domains, so the source's items get blanks.
            events = on_target_products(history.every_event, name)
            if context.domain != "target":
                events = history.source.select(np.zeros(0, int))
            ends.append(events.matrix)
            counts = [events.item_degree]
            if history.protocol.ends_at_one_moment:
                starts = np.quantile(history.target.time, 1 - np.array(_LATEST_SHARES))
                counts += [events.select(events.time >= start).item_degree for start in starts]
            self.popularity = torch.from_numpy(np.stack(counts, 1)).to(self.device, torch.float32).log1p()
        self.to_items = [
            Edges(each / np.sqrt(each.sum(axis=1) + 1)[:, None], self.device, context.pruned) for each in ends
        ]

    def __call__(self, queries: Queries) -> Evidence:
        weights = queries.weights()
        similar = self.to_users.first_step(by_product(self.history, weights))
        similar = similar.without(queries.node)
        steps = [each.first_step(similar) for each in self.to_items]
        events = torch.from_numpy(weights[:, self.columns].sum(axis=1)).to(self.device, torch.float32)
        users = torch.stack([events, similar.totals()], 1).log1p_()

        def features(candidates: Candidates) -> list[Tensor]:
            of_items = [] if self.popularity is None else [take(self.popularity, candidates.items)]
            return [lifts(steps, candidates), *of_items, users[:, None]]

        return Evidence([], features)
