"""Users' best items among those that they lack: from all scores, or for dot products from few of them."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Interactions
from cdrec.evaluation.ranking import block_size, finite, top_items, without_seen
from cdrec.evaluation.sparse_ranking import UsualOrder
from cdrec.nn.linear import linear

_FIRST_SHARE = 16  # one in this many items is scored for everyone
_LEAST_FIRST = 1024
_ROUNDING = 1e-4
_LOWEST = float(np.finfo(np.float32).min)


class Best(NamedTuple):
    """Lists for a block of users."""

    items: np.ndarray  # users x depth; -1 where none is left
    scores: np.ndarray
    is_blank: np.ndarray  # all of a user's scores are equal, as for one whose items have no neighbours


def best_by_scores(
    scores: Tensor, users: np.ndarray, owned: Interactions, is_open: np.ndarray | None, depth: int
) -> Best:
    """The plain way, and the evaluator's. It overwrites the scores."""
    is_blank = (scores.amin(1) == scores.amax(1)).cpu().numpy()  # `aminmax` of rows takes ten times as long
    if is_open is not None:
        scores.masked_fill_(torch.from_numpy(~is_open).to(scores.device), -torch.inf)
    return Best(*top_items(without_seen(scores, users, owned), depth), is_blank)


def best_by_sparse_scores(order: UsualOrder, users: np.ndarray, owned: Interactions, depth: int) -> Best:
    items, scores = zip(*(each.top(depth) for each in order.of_each(users, owned)), strict=True)
    return Best(np.stack(items), np.stack(scores), np.zeros(len(users), bool))


class LongestFirst:
    """Item vectors from the longest down, which gives the lists of `best_by_scores` without scoring most items.

    No score exceeds `|user| |item| + the largest bias` (Cauchy-Schwarz). Once a list is full, that rules out every
    item below some length.
    """

    def __init__(self, vectors: Tensor, biases: Tensor | None = None) -> None:
        self._given = vectors, biases
        lengths, self.order = finite(vectors).detach().norm(dim=1).sort(descending=True, stable=True)
        self.vectors = vectors.detach().float()[self.order]
        self.biases = None if biases is None else finite(biases).detach()[self.order]
        self._most_bias = 0.0 if self.biases is None else self.biases.max().item()
        self._negated_lengths = -lengths.double().cpu().numpy() * (1 + _ROUNDING)
        self._arrays = [each.cpu().numpy() for each in (self.vectors, self.biases) if each is not None]
        self._items = self.order.cpu().numpy()
        self._places = np.argsort(self._items)

    def holds(self, vectors: Tensor, biases: Tensor | None) -> bool:
        """Whether it was built from these very tensors."""
        return all(
            ours is theirs or (ours is not None and theirs is not None and ours.is_set_to(theirs))
            for ours, theirs in zip(self._given, (vectors, biases), strict=True)
        )

    def best(
        self, vectors: Tensor, users: np.ndarray, owned: Interactions, is_open: np.ndarray | None, depth: int
    ) -> Best:
        """The lists of the users who have these vectors."""
        if len(users) == 1 and vectors.is_cpu:
            return self._best_of_one(
                vectors.numpy(force=True)[0].astype(np.float32, copy=False), owned.of_users(users)[1], is_open, depth
            )
        lengths = finite(vectors.norm(dim=1)).cpu().numpy()
        depth = min(depth, len(self._items))
        best = Best(
            np.empty((len(users), depth), np.int64),
            np.empty((len(users), depth), np.float32),
            (lengths == 0) & (self.biases is None),
        )

        def rank(rows: np.ndarray, count: int) -> None:
            """Fill these users' lists from the first `count` items."""
            scores = linear(
                vectors[rows.tolist()], self.vectors[:count], None if self.biases is None else self.biases[:count]
            )
            row, item = owned.of_users(users[rows])
            place = self._places[item]
            scores.view(-1).index_fill_(
                0, torch.from_numpy((row * count + place)[place < count]).to(scores.device), -torch.inf
            )
            if is_open is not None:
                scores.masked_fill_(torch.from_numpy(~is_open[self._items[:count]]).to(scores.device), -torch.inf)
            best.items[rows], best.scores[rows] = top_items(scores, depth, self.order[:count])

        first = self._first(depth)
        size = block_size(first, vectors.device)
        for start in range(0, len(users), size):
            rank(np.arange(start, min(start + size, len(users))), first)
        needed = self._needed(best.scores[:, -1].astype(float), lengths)
        waiting = (-needed).argsort()[: np.count_nonzero(needed > first)]
        while len(waiting):
            count = int(needed[waiting[0]])
            size = block_size(count, vectors.device)
            rank(waiting[:size], count)
            waiting = waiting[size:]
        return best

    def _first(self, depth: int) -> int:
        """The items that are scored for everyone."""
        return min(len(self._items), max(_LEAST_FIRST, len(self._items) // _FIRST_SHARE, 2 * depth))

    def _needed(self, last: Any, length: Any) -> Any:
        """The items that could still reach the `last` score of a list, for a user's vector of this length."""
        least_length = (last - _ROUNDING * abs(last) - self._most_bias) / (length + 1e-30)
        return self._negated_lengths.searchsorted(-least_length, "right")

    def _best_of_one(self, vector: np.ndarray, owned: np.ndarray, is_open: np.ndarray | None, depth: int) -> Best:
        """The same in NumPy, since for one user torch's calls cost more than the products."""
        length = float(vector @ vector) ** 0.5
        if not math.isfinite(length):
            finite(torch.tensor(length))
        depth = min(depth, len(self._items))
        seen = self._places[owned]
        scores = np.empty(len(self._items), np.float32)
        done = 0
        count = self._first(depth)
        while count > done:
            np.dot(self._arrays[0][done:count], vector, scores[done:count])
            if self.biases is not None:
                scores[done:count] += self._arrays[1][done:count]
            scores[seen] = -np.inf
            if is_open is not None:
                scores[done:count][~is_open[self._items[done:count]]] = -np.inf
            last = float(np.partition(scores[:count], -depth)[-depth])
            done, count = count, self._needed(last, length)
        places = (scores[:done] >= max(last, _LOWEST)).nonzero()[0]
        places = places[np.lexsort((self._items[places], -scores[places]))[:depth]]
        best = Best(
            np.full((1, depth), -1), np.empty((1, depth), np.float32), np.array([not length and self.biases is None])
        )
        best.items[0, : len(places)] = self._items[places]
        best.scores[0, : len(places)] = scores[places]
        return best
