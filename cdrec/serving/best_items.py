"""Users' best items among those that they lack: from all scores, or for dot products from few of them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Interactions
from cdrec.evaluation.ranking import block_size, finite, top_items, without_seen
from cdrec.nn.linear import linear

_FIRST_SHARE = 8  # one in this many items is scored for everyone
_LEAST_FIRST = 1024
_ROUNDING = 1e-4


class Best(NamedTuple):
    """Lists for a block of users."""

    items: np.ndarray  # users x depth; -1 where none is left
    scores: np.ndarray
    is_blank: np.ndarray  # all of a user's scores are equal, as for one whose items have no neighbours


def best_by_scores(
    scores: Tensor, users: np.ndarray, owned: Interactions, is_open: np.ndarray | None, depth: int
) -> Best:
    """The plain way, and the evaluator's. It overwrites the scores."""
    is_blank = torch.eq(*scores.aminmax(dim=1)).cpu().numpy()
    if is_open is not None:
        scores.masked_fill_(torch.from_numpy(~is_open).to(scores.device), -torch.inf)
    return Best(*top_items(without_seen(scores, users, owned), depth), is_blank)


class LongestFirst:
    """Item vectors from the longest down, which gives the lists of `best_by_scores` without scoring most items.

    No score exceeds `|user| |item| + the largest bias` (Cauchy-Schwarz). Once a list is full, that rules out every
    item below some length.
    """

    def __init__(self, vectors: Tensor, biases: Tensor | None = None) -> None:
        self._given = vectors, biases
        lengths, self.order = finite(vectors).detach().norm(dim=1).sort(descending=True, stable=True)
        self.vectors = vectors.detach()[self.order]
        self.biases = None if biases is None else finite(biases).detach()[self.order]
        self._most_bias = 0.0 if self.biases is None else self.biases.max().item()
        self._negated_lengths = -lengths.double().cpu().numpy() * (1 + _ROUNDING)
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
        n_items = len(self._items)
        depth = min(depth, n_items)
        lengths = np.linalg.norm(vectors.detach().cpu().numpy(), axis=1)
        if not np.isfinite(lengths).all():
            finite(torch.from_numpy(lengths))
        best = Best(
            np.empty((len(users), depth), np.int64),
            np.empty((len(users), depth), np.float32),
            (lengths == 0) & (self.biases is None),
        )

        def rank(rows: np.ndarray, count: int) -> None:
            """Fill these users' lists from the first `count` items."""
            scores = linear(
                vectors[rows] if len(users) > 1 else vectors,
                self.vectors[:count],
                None if self.biases is None else self.biases[:count],
            )
            row, item = owned.of_users(users[rows])
            place = self._places[item]
            seen = torch.from_numpy((row * count + place)[place < count]).to(scores.device)
            scores.view(-1).index_fill_(0, seen, -torch.inf)
            if is_open is not None:
                scores.masked_fill_(torch.from_numpy(~is_open[self._items[:count]]).to(scores.device), -torch.inf)
            best.items[rows], best.scores[rows] = top_items(scores, depth, self.order[:count])

        first = min(n_items, max(_LEAST_FIRST, n_items // _FIRST_SHARE, 2 * depth))
        size = block_size(first, vectors.device)
        for start in range(0, len(users), size):
            rank(np.arange(start, min(start + size, len(users))), first)
        last = best.scores[:, -1]
        least_length = (last - _ROUNDING * np.abs(last) - self._most_bias) / np.maximum(lengths, 1e-30, dtype=float)
        needed = self._negated_lengths.searchsorted(-least_length, side="right")
        waiting = (-needed).argsort()[: np.count_nonzero(needed > first)]
        while len(waiting):
            count = int(needed[waiting[0]])
            size = block_size(count, vectors.device)
            rank(waiting[:size], count)
            waiting = waiting[size:]
        return best
