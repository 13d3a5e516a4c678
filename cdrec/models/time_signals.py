"""Fusion's signals from when things happened: transitions, pace, recent popularity and a sequence model."""

import numpy as np
import torch

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.queries import Queries
from cdrec.data.sequences import Sequences
from cdrec.graph.walks import ItemWalk, as_shares
from cdrec.models.base import Scorer
from cdrec.models.layers import take
from cdrec.models.signals import Evidence, at, lift

_DAY = 86_400
_LATEST_SHARES = (0.02, 0.1, 0.3)  # of the rows
_LAST_FEW, _LAST_DOZEN = 0.3, 0.8  # recencies


class Transitions:
    """What followed the user's latest items in others' histories, and what came before them."""

    def __init__(self, history: History, domain: Domain, device: torch.device) -> None:
        later = Sequences.of(history).followers(history.n_items)
        self.forwards, self.backwards = ItemWalk(later, device), ItemWalk(later.T, device)
        self.own, self.by_time = history.pooled_items(DOMAINS, domain), history.by_time

    def __call__(self, queries: Queries) -> Evidence:
        few, many = queries.weights(_LAST_FEW), queries.weights(_LAST_DOZEN if self.by_time else 1)
        walks = ((self.forwards, many, 2), (self.backwards, many, 1), (self.forwards, few, 2), (self.backwards, few, 1))
        steps = [as_shares(mass[self.own]) for walk, start, count in walks for mass in walk.steps(start, count)]
        return Evidence((steps[0] + steps[1]).mul_(0.25), lambda candidates: [lift(each, candidates) for each in steps])


class Pace:
    """The pause before the user's latest event, and how much of late was in this domain."""

    def __init__(self, history: History, domain: Domain, device: torch.device) -> None:
        self.columns, self.device = history.pooled_items(DOMAINS, domain), device

    def __call__(self, queries: Queries) -> Evidence:
        pause = np.log1p(np.nan_to_num(queries.pause).clip(0) / _DAY)
        shares = [queries.weights(recency)[:, self.columns].sum(axis=1) * (1 - recency) for recency in (0, _LAST_DOZEN)]
        users = torch.from_numpy(np.stack([pause, pause == 0, *shares], axis=1)).to(self.device, torch.float32)
        return Evidence(None, lambda candidates: [users[:, None]])


class Trend:
    """An item's events among the domain's latest.

    It is for data that ends at one moment for everyone. Elsewhere the training rows go on past a user's case, and a
    ranker with a clock would read which items are about to sell.
    """

    def __init__(self, history: History, domain: Domain, device: torch.device) -> None:
        rows = history[domain]
        starts = np.quantile(rows.time, 1 - np.array(_LATEST_SHARES))
        counts = np.stack([np.bincount(rows.item[rows.time >= start], minlength=rows.n_items) for start in starts], 1)
        self.counts = torch.from_numpy(counts).to(device, torch.float32)
        self.chances = as_shares(self.counts[:, 1:2])

    def __call__(self, queries: Queries) -> Evidence:
        return Evidence(self.chances, lambda candidates: [take(self.counts, candidates).log1p_()])


class NextItem:
    """A sequence model's chances."""

    def __init__(self, scorer: Scorer, device: torch.device) -> None:
        self.scorer, self.device = scorer, device

    def __call__(self, queries: Queries) -> Evidence:
        logs = self.scorer(torch.from_numpy(queries.user).to(self.device)).log_softmax(1)
        certainty = logs.amax(1)[:, None, None]
        return Evidence(logs.exp().mul_(3).T, lambda candidates: [at(logs.T, candidates), certainty])
