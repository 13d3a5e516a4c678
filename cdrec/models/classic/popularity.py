"""Popularity: every user gets the items with the most training interactions."""

import torch

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.models.base import Model, Scorer


class Popularity(Model):
    """The most popular items for everyone: `score(u, i) = the training interactions of i`."""

    domains = DOMAINS
    deterministic = True
    scores_strangers = True
    is_personal = False

    def __init__(self, history: History) -> None:
        super().__init__()
        for domain in DOMAINS:
            self.register_buffer(domain, torch.from_numpy(history[domain].item_degree).float())

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return lambda user: self.get_buffer(domain).repeat(len(user), 1)
