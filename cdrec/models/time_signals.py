"""Fusion's signals from when things happened: transitions, recent popularity and a sequence model."""

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.queries import Queries
from cdrec.data.sequences import Sequences
from cdrec.graph.walks import ItemWalk, as_shares
from cdrec.models.base import Scorer
from cdrec.models.signals import Evidence, at, lift

_DAY = 86_400
_RECENT_DAYS = (1, 14, 90, 365)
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


class Trend:
    """An item's events in the days up to the user's latest. Later ones are not counted: in use they are yet to come."""

    def __init__(self, history: History, domain: Domain, device: torch.device) -> None:
        rows, self.device = history[domain], device
        self.moments, moment = np.unique(rows.time, return_inverse=True)
        self.keys = torch.from_numpy(np.sort(rows.item << 32 | moment)).to(device)
        self.first_key = torch.from_numpy(np.cumsum(rows.item_degree) - rows.item_degree).to(device)
        self.columns = history.pooled_items(DOMAINS, domain)

    def __call__(self, queries: Queries) -> Evidence:
        latest, before = queries.times.T  # NaN sorts last, so a user without events sees all
        ends = np.searchsorted(self.moments, latest[:, None] - _DAY * np.array([0, *_RECENT_DAYS]), side="right")
        pause = np.log1p(np.nan_to_num(latest - before) / _DAY)
        own_shares = [
            queries.weights(recency)[:, self.columns].sum(axis=1) * (1 - recency) for recency in (0, _LAST_DOZEN)
        ]
        users = torch.from_numpy(np.stack([pause, pause == 0, *own_shares], axis=1)).to(self.device, torch.float32)

        def features(candidates: Tensor) -> list[Tensor]:
            bounds = candidates[..., None] << 32 | torch.from_numpy(ends).to(self.device)[:, None]
            earlier = torch.searchsorted(self.keys, bounds) - self.first_key[candidates, None]
            return [torch.cat([earlier[..., :1], earlier[..., :1] - earlier[..., 1:]], dim=2).log1p(), users[:, None]]

        return Evidence(None, features)


class NextItem:
    """A sequence model's chances."""

    def __init__(self, scorer: Scorer, device: torch.device) -> None:
        self.scorer, self.device = scorer, device

    def __call__(self, queries: Queries) -> Evidence:
        logs = self.scorer(torch.from_numpy(queries.user).to(self.device)).log_softmax(1)
        certainty = logs.amax(1)[:, None, None]
        return Evidence(logs.exp().mul_(3).T, lambda candidates: [at(logs.T, candidates), certainty])
