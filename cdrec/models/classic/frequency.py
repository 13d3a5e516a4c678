"""Frequency: what the user chose most often, and then what is popular lately."""

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.data.queries import Queries
from cdrec.models.base import Model, Scorer


class Frequency(Model):
    """Own counts, with ties broken by recent popularity: `score(u, i) = the events of u on i + recent(i)`.

    `recent` is below 1. It follows an item's events among the latest `recent_share` of the target's, then among all.
    """

    deterministic = True
    scores_strangers = True
    is_personal = False

    def __init__(self, history: History, recent_share: float) -> None:
        super().__init__()
        events = history.every_event.target
        # Elsewhere the latest training rows come after many cases, and would tell what is about to sell.
        start = np.quantile(events.time, 1 - recent_share) if history.protocol.ends_at_one_moment else np.nan
        recent = events.select(~(events.time < start)).item_degree
        levels = np.unique(recent * (len(events) + 1) + events.item_degree, return_inverse=True)[1]
        self.recent = torch.from_numpy(levels / (levels.max() + 1)).float()

    def scorer(self, domain: Domain, history: History) -> Scorer:
        counts = Queries.of(history).all_counts[:, history.source.n_items :]

        def score(user: Tensor) -> Tensor:
            return torch.from_numpy(counts[user.cpu().numpy()].toarray()) + self.recent

        return score
