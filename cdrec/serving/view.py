"""All that a run needs to list one domain's items, built once."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from cdrec.data.history import DOMAINS, TARGET_ONLY, Domain, History, Interactions
from cdrec.evaluation.ranking import block_size, own_scores
from cdrec.evaluation.sparse_ranking import UsualOrder
from cdrec.models.base import DotScorer, Scorer, SparseScorer
from cdrec.models.renumbered import Renumbered
from cdrec.runs.loading import LoadedRun
from cdrec.serving.best_items import Best, LongestFirst, best_by_scores, best_by_sparse_scores
from cdrec.serving.popular import popular_lately
from cdrec.serving.request import Request, users_with
from cdrec.serving.tables import ListTables

_MOST_USERS = 4096  # at once


class DomainView:
    """A loaded model's view of one domain: its scorer, whom and what it knows, and what is popular."""

    def __init__(self, loaded: LoadedRun, domain: Domain, everything: History, tables: ListTables) -> None:
        model = loaded.model
        self.model = model
        self.domain = domain
        self.device = loaded.device
        self.n_items = everything[domain].n_items
        self.scorer = loaded.scorers[domain]
        self.index = LongestFirst(self.scorer.items, self.scorer.biases) if isinstance(self.scorer, DotScorer) else None
        self.popularity = popular_lately(everything.every_event[domain])
        self.tables = tables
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
        if not isinstance(self.scorer, DotScorer | SparseScorer):
            return block_size(self.n_items, self.device)
        return min(_MOST_USERS, block_size(4 * min(depth, self.n_items), self.device))

    def lister(self, request: Request, is_open: np.ndarray | None, depth: int) -> Callable[[slice], pd.DataFrame]:
        """A function from a stretch of the request's users to their lists."""
        history = request.history
        owned = request.owned.barred(self.domain)
        depth = min(depth, self.n_items)
        is_known = users_with(history, self.is_telling) if history.of_new_users else self.is_known
        has_list = (is_known[request.users] | request.as_evaluated) & (request.users >= 0)
        scorer = self.scorer
        if history.of_new_users and has_list.any():
            with torch.no_grad():
                scorer = self.model.scorer(self.domain, history)

        def lists_of(block: slice) -> pd.DataFrame:
            users = request.users[block]
            items = np.empty((len(users), depth), np.int64)
            scores = np.empty(items.shape, np.float32)
            is_popular = ~has_list[block]
            if len(rows := has_list[block].nonzero()[0]):
                with torch.no_grad():
                    items[rows], scores[rows], is_blank = self._best(scorer, users[rows], owned, is_open, depth)
                is_popular[rows] = is_blank & (not request.as_evaluated)  # or the list would be a random one
            if len(rows := is_popular.nonzero()[0]):
                items[rows], scores[rows], _ = self._popular.best(
                    torch.ones(len(rows), 1), users[rows], owned, is_open, depth
                )
            return self.tables(request.user_ids[block], items, scores, is_popular[:, None].repeat(depth, 1))

        return lists_of

    def _best(
        self, scorer: Scorer, users: np.ndarray, owned: Interactions, is_open: np.ndarray | None, depth: int
    ) -> Best:
        if self.is_scored is not None:
            is_open = self.is_scored if is_open is None else is_open & self.is_scored
        if isinstance(scorer, SparseScorer):
            return best_by_sparse_scores(UsualOrder(scorer, is_open), users, owned, depth)
        if not isinstance(scorer, DotScorer):
            return best_by_scores(own_scores(scorer, users, self.n_items, self.device), users, owned, is_open, depth)
        index = self.index
        if index is None or not (scorer is self.scorer or index.holds(scorer.items, scorer.biases)):
            index = LongestFirst(scorer.items, scorer.biases)
        return index.best(scorer.users(torch.from_numpy(users).to(self.device)), users, owned, is_open, depth)
