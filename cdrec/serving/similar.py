"""The items that are most like an item, in its own domain or in the other."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, Interactions
from cdrec.errors import CdrecError
from cdrec.evaluation.ranking import block_size, own_scores, top_items
from cdrec.models.base import DotScorer
from cdrec.nn.linear import linear
from cdrec.serving.catalogue import ItemFilter
from cdrec.serving.recommender import Recommender
from cdrec.spelling import suggestion
from cdrec.training.memory import memory_advice

_AUDIENCE = 64  # of an item's users, whose scores are averaged
_COSTLY_AUDIENCE = 8  # where each one needs a pass over all items
_REFERENCE_USERS = 256


class SimilarItems:
    """Lists of one domain's items, for items of any domain.

    Within its domain, a model with item vectors gives their cosines. Else one that takes new users gives its scores
    for someone who has that item alone. Any other gives its scores for the item's users, above those for all users.
    """

    def __init__(self, recommender: Recommender, domain: Domain) -> None:
        if not recommender.loaded.trained.model.is_personal:
            raise CdrecError(f"{recommender.name} does not relate items to each other. Fusion does, and most others.")
        self.recommender = recommender
        self.model = recommender.loaded.model
        self.domain = domain
        self.view = recommender.view(domain)
        self.tables = recommender.catalogue.tables(domain, "similar_to")
        self.everything = recommender.everything
        popularity = torch.from_numpy(self.view.popularity).to(self.view.device)
        self.popularity = popularity / (popularity.max() + 1)

    @torch.no_grad()
    @memory_advice()
    def __call__(self, ids: list[str], label: str | None, k: int, chosen: ItemFilter, must_know: bool) -> pd.DataFrame:
        """A list for each id. `label` names their domain, where ids alone cannot."""
        catalogue = self.recommender.catalogue
        if not (ids := list(dict.fromkeys(ids))):
            raise CdrecError("No item was given.")
        if label is not None and label.casefold() not in catalogue.labels:
            raise CdrecError(f"The dataset has no domain {label!r}. {suggestion(label, catalogue.labels)}")
        in_target, items = catalogue.locate(ids, None if label is None else [label] * len(ids), self.domain, False)
        if must_know and items.min() < 0:
            example = catalogue.dataset.item_ids(self.domain)[0]
            raise CdrecError(f"The dataset has no item {ids[items.argmin()]!r}. Its ids look like {example!r}.")
        is_closed = ~catalogue.is_open(self.domain, chosen)
        size = block_size(self.view.n_items, self.view.device)
        blocks = (slice(start, start + size) for start in range(0, len(ids), size))
        tables = [self._lists(ids[block], in_target[block], items[block], is_closed, k) for block in blocks]
        return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)

    def _lists(
        self, ids: list[str], in_target: np.ndarray, items: np.ndarray, is_closed: np.ndarray, k: int
    ) -> pd.DataFrame:
        device = self.view.device
        scores = torch.zeros(len(ids), self.view.n_items, device=device)
        same = []
        for own_domain, is_own in zip(DOMAINS, (~in_target, in_target), strict=True):
            if len(rows := np.flatnonzero(is_own & (items >= 0))):
                scores[rows.tolist()] = self._likeness(own_domain)(items[rows])
                listings = self.recommender.catalogue.listings(
                    [ids[row] for row in rows], own_domain, items[rows], self.domain
                )
                same.append((rows[np.nonzero(listings >= 0)[0]], listings[listings >= 0]))
        lowest = scores.amin(1, keepdim=True)
        if self._unlearnt is not None:
            scores = lowest.where(self._unlearnt, scores)
        # Items that share the lowest score are those of which the model says nothing. They follow by popularity.
        is_blank = scores == lowest
        is_blank &= is_blank.count_nonzero(1)[:, None] > 1
        scores = (lowest - 1 + self.popularity).where(is_blank, scores)
        scores.masked_fill_(torch.from_numpy(is_closed).to(device), -torch.inf)
        for rows, columns in same:
            scores[rows.tolist(), columns.tolist()] = -torch.inf
        best, values = top_items(scores, k)
        is_popular = is_blank.gather(1, torch.from_numpy(best.clip(0)).to(device)).cpu().numpy()
        return self.tables(np.array(ids, object), best, values, is_popular)

    @cached_property
    def _unlearnt(self) -> Tensor | None:
        """The items whose scores mean nothing, if there are any."""
        is_telling = self.view.is_telling[self.domain]
        return None if is_telling.all() else torch.from_numpy(~is_telling).to(self.view.device)

    def _likeness(self, of: Domain) -> Callable[[np.ndarray], Tensor]:
        if of == self.domain and isinstance(self.view.scorer, DotScorer):
            return self._cosines
        if self.model.scores_strangers and of in self.view.is_telling:
            return lambda items: self._for_baskets(of, items)
        return lambda items: torch.stack([self._for_audience(of, item) for item in items.tolist()])

    @cached_property
    def _directions(self) -> Tensor:
        assert isinstance(self.view.scorer, DotScorer)
        directions = F.normalize(self.view.scorer.items.detach())
        return directions if self._unlearnt is None else directions * ~self._unlearnt[:, None]

    def _cosines(self, items: np.ndarray) -> Tensor:
        return linear(self._directions[items], self._directions)

    def _for_baskets(self, of: Domain, items: np.ndarray) -> Tensor:
        everything = self.everything
        users = np.arange(len(items))
        own = Interactions(users, items, np.zeros_like(users), np.zeros(len(users)), len(users), everything[of].n_items)
        events = {each: replace(own.select(users[:0]), n_items=everything[each].n_items) for each in DOMAINS}
        events[of] = own
        baskets = everything.with_new_users(events["source"], events["target"], pd.RangeIndex(len(users))).distinct()
        scores = own_scores(self.model.scorer(self.domain, baskets), users, self.view.n_items, self.view.device)
        return scores.mul_(torch.from_numpy(self.view.is_telling[of][items, None]).to(scores))

    def _for_audience(self, of: Domain, item: int) -> Tensor:
        audiences = self._audiences[of]
        users = audiences.indices[audiences.indptr[item] : audiences.indptr[item + 1]]
        users = users[: _AUDIENCE if isinstance(self.view.scorer, DotScorer) else _COSTLY_AUDIENCE]
        return self._mean_scores(users) - self._usual if len(users) else torch.zeros_like(self._usual)

    @cached_property
    def _audiences(self) -> dict[Domain, sparse.csr_array]:
        """Items x their users whom the model knows. The first are a random sample, as users are numbered by a hash."""
        return {
            each: self.everything[each].select(self.view.is_known[self.everything[each].user]).matrix.T.tocsr()
            for each in DOMAINS
        }

    @cached_property
    def _usual(self) -> Tensor:
        return self._mean_scores(np.flatnonzero(self.view.is_known)[:_REFERENCE_USERS])

    def _mean_scores(self, users: np.ndarray) -> Tensor:
        view = self.view
        users = users.astype(np.int64)
        if isinstance(view.scorer, DotScorer):  # biases would cancel against `_usual`
            return view.scorer.items @ view.scorer.users(torch.from_numpy(users).to(view.device)).mean(0)
        blocks = np.array_split(users, -(-len(users) // block_size(view.n_items, view.device)))
        sums = [own_scores(view.scorer, block, view.n_items, view.device).sum(0) for block in blocks]
        return torch.stack(sums).sum(0) / len(users)
