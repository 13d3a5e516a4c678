"""Ranks and lists from a `SparseScorer`, at a cost that does not grow with the catalogue.

They equal those that `ranking` finds from all of a user's scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from cdrec.data.history import Interactions
from cdrec.errors import DivergenceError
from cdrec.models.base import SparseScorer

USERS_AT_ONCE = 1024


def _standing(scores: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Integers that order items as a list does: by their float32 score, and then the lower number first."""
    bits = (scores + np.float32(0)).view(np.int32)
    return ((bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32) - items


class UsualOrder:
    """The items in the order of a scorer's usual scores. Those that are not open come last, with -inf."""

    def __init__(self, scorer: SparseScorer, is_open: np.ndarray | None) -> None:
        self.scorer = scorer
        self.scores = scorer.usual if is_open is None else np.where(is_open, scorer.usual, -np.inf)

    @cached_property
    def rising(self) -> np.ndarray:
        """All items' standings, sorted."""
        return np.sort(_standing(self.scores, np.arange(len(self.scores))))

    def first(self, count: int) -> np.ndarray:
        return -self.rising[::-1][:count] & 0xFFFFFFFF

    def of_each(self, users: np.ndarray, barred: Interactions) -> Iterator[UserScores]:
        """Each user's scores, with -inf for the user's `barred` items."""
        for first in range(0, len(users), USERS_AT_ONCE):
            block = users[first : first + USERS_AT_ONCE]
            own = self.scorer.own(block)
            if not np.isfinite(own.data).all():
                raise DivergenceError("The model gave NaN or infinite scores.")
            for row, (start, stop) in enumerate(pairwise(own.indptr)):
                items = own.indices[start:stop]
                scores = np.where(self.scores[items] == -np.inf, -np.inf, own.data[start:stop])
                yield UserScores(self, items, scores).without(barred.of_users(block[row : row + 1])[1])


@dataclass(frozen=True, eq=False)
class UserScores:
    """One user's scores of all items: these for some items, which are sorted, and the usual ones for the rest."""

    usual: UsualOrder
    items: np.ndarray
    scores: np.ndarray

    def _find(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each item's place in `self.items`, or where it would go, and whether it is there."""
        places = self.items.searchsorted(items)
        return places, np.append(self.items, np.int32(-1))[places] == items

    def without(self, barred: np.ndarray) -> UserScores:
        barred = np.unique(barred)
        places, is_own = self._find(barred)
        scores = self.scores.copy()
        scores[places[is_own]] = -np.inf
        gaps = places[~is_own]
        return UserScores(self.usual, np.insert(self.items, gaps, barred[~is_own]), np.insert(scores, gaps, -np.inf))

    def at(self, items: np.ndarray) -> np.ndarray:
        places, is_own = self._find(items)
        scores = self.usual.scores[items]
        scores[is_own] = self.scores[places[is_own]]
        return scores

    def standing(self, items: np.ndarray) -> np.ndarray:
        return _standing(self.at(items), items)

    def ranks(self, items: np.ndarray) -> np.ndarray:
        """The items' ranks: those that they would have among the usual scores, corrected for the user's own."""
        standing = self.standing(items)
        usually_ahead = len(self.usual.rising) - self.usual.rising.searchsorted(standing, "right")
        ahead, counted = (
            np.count_nonzero(_standing(scores, self.items) > standing[:, None], axis=1)
            for scores in (self.scores, self.usual.scores[self.items])
        )
        return usually_ahead + ahead - counted + 1

    def top(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """The best items, with -1 for those scored -inf, and their scores."""
        standing = _standing(self.scores, self.items)
        if np.count_nonzero(self.scores > self.usual.scorer.most_usual) < depth:
            others = self.usual.first(depth + len(self.items))
            others = others[~self._find(others)[1]]
            standing = np.append(standing, _standing(self.usual.scores[others], others))
        best = -np.sort(np.partition(standing, -depth)[-depth:])[::-1] & 0xFFFFFFFF
        scores = self.at(best)
        return np.where(scores == -np.inf, -1, best), scores
