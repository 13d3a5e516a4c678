"""All that a run needs to list one domain's items, built once."""

import numpy as np
import torch

from cdrec.data.history import DOMAINS, TARGET_ONLY, Domain, History, Interactions
from cdrec.evaluation.ranking import block_size, own_scores
from cdrec.models.base import DotScorer, Scorer
from cdrec.models.renumbered import Renumbered
from cdrec.runs.loading import LoadedRun
from cdrec.serving.best_items import Best, LongestFirst, best_by_scores
from cdrec.serving.popular import popular_lately
from cdrec.serving.request import users_with
from cdrec.serving.tables import ListTables

_MOST_VECTORS = 4096  # of users, at once


class DomainView:
    """A loaded model's view of one domain: its scorer, whom and what it knows, and what is popular."""

    def __init__(self, loaded: LoadedRun, domain: Domain, everything: History) -> None:
        model = loaded.model
        self.domain = domain
        self.device = loaded.device
        self.n_items = everything[domain].n_items
        self.scorer = loaded.scorers[domain]
        self.index = LongestFirst(self.scorer.items, self.scorer.biases) if isinstance(self.scorer, DotScorer) else None
        self.popularity = popular_lately(everything.every_event[domain])
        self.tables = ListTables(loaded.dataset.items[domain], "user")
        self._popular = LongestFirst(torch.from_numpy(self.popularity[:, None]))

        old = model.old if isinstance(model, Renumbered) else None
        learnt = old.history if old else loaded.dataset.history(*loaded.learnt)
        read = DOMAINS if loaded.settings.serves_new_users or domain == "source" else TARGET_ONLY
        # An event on an item that the model has not learnt tells it nothing.
        self.is_telling = {each: (learnt[each].item_degree > 0) | model.reads_new_items for each in read}
        is_trained = users_with(learnt, self.is_telling)
        self.is_scored = None  # the items that the model has, if it lacks some
        if old:
            is_trained = np.append(is_trained, False)[old.users]
            self.is_telling = {each: np.append(own, False)[old.items[each]] for each, own in self.is_telling.items()}
            self.is_scored = old.items[domain] >= 0
        self.is_known = users_with(loaded.scorers.history, self.is_telling) if model.scores_strangers else is_trained

    def users_at_once(self, depth: int) -> int:
        if self.index is None:
            return block_size(self.n_items, self.device)
        return min(_MOST_VECTORS, block_size(4 * min(depth, self.n_items), self.device))

    def best(
        self, scorer: Scorer, users: np.ndarray, owned: Interactions, is_open: np.ndarray | None, depth: int
    ) -> Best:
        """The lists by the model's `scorer`, which is this view's or one for new users."""
        if self.is_scored is not None:
            is_open = self.is_scored if is_open is None else is_open & self.is_scored
        if isinstance(scorer, DotScorer):
            index = self.index
            if index is None or not index.holds(scorer.items, scorer.biases):
                index = LongestFirst(scorer.items, scorer.biases)
            return index.best(scorer.users(torch.from_numpy(users).to(self.device)), users, owned, is_open, depth)
        return best_by_scores(own_scores(scorer, users, self.n_items, self.device), users, owned, is_open, depth)

    def popular(self, users: np.ndarray, owned: Interactions, is_open: np.ndarray | None, depth: int) -> Best:
        return self._popular.best(torch.ones(len(users), 1), users, owned, is_open, depth)
