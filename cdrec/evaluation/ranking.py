"""Scores to ranks. Equal scores go to the lower item number, which `prepare` assigned by a hash."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Domain, History, Interactions
from cdrec.errors import CdrecError, DivergenceError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.negatives import Negatives
from cdrec.evaluation.sparse_ranking import UsualOrder
from cdrec.models.base import DotScorer, Model, PairScorer, Scorer, SparseScorer
from cdrec.nn.selection import top

_BLOCK = {"cpu": 1 << 23, "cuda": 1 << 27}  # scores held at once
_PROBE_RATIO = 16
_PROBED_CASES = 128
_ROUNDING = 1e-4  # of the largest score; a product of another shape can swap scores that are closer


@dataclass(frozen=True)
class Ranking:
    full: np.ndarray  # each case's rank, from 1
    sampled: dict[int, np.ndarray]  # the same, by number of negatives
    top: np.ndarray  # users x depth: the best items of each user with a case; -1 where none is left


class Scorers:
    """A model's scorer for each domain, on one history. Each is built once, when it is first needed."""

    def __init__(self, model: Model, history: History) -> None:
        self.model = model
        self.history = history
        self._built: dict[Domain, Scorer] = {}

    @torch.no_grad()
    def __getitem__(self, domain: Domain) -> Scorer:
        if domain not in self._built:
            self._built[domain] = self.model.eval().scorer(domain, self.history)
        return self._built[domain]


@torch.no_grad()
def rank_cases(
    scorer: Scorer, cases: Cases, device: torch.device, negatives: Sequence[Negatives] = (), depth: int = 0
) -> Ranking:
    return _rank(scorer, cases, device, negatives, depth)


@torch.no_grad()
def leading_ranks(model: Model, cases: Cases, device: torch.device, cutoff: int) -> np.ndarray:
    """Each case's rank if it is at most `cutoff`, and else some larger number.

    Most cases lose to that many of the popular items alone, and need no more scores.
    """
    scorer = model.eval().scorer(cases.domain, cases.input)
    held_out = cases.held_out
    seen = cases.barred
    is_open = np.ones(len(held_out), bool)
    ranks = np.full(len(held_out), cutoff + 1)
    count = 0 if len(cases.closed) else seen.n_items // _PROBE_RATIO
    if isinstance(scorer, PairScorer) and count >= 2 * _PROBED_CASES:
        probe = np.argsort(-cases.history[cases.domain].item_degree, kind="stable")[:count]
        owned = seen.matrix[:, probe]
        for start in range(0, len(held_out), _PROBED_CASES):
            users, items = (column[start : start + _PROBED_CASES] for column in (held_out.user, held_out.item))
            scores = finite(scorer.among(*(torch.from_numpy(x).to(device) for x in (users, np.append(probe, items)))))
            bar = scores[:, count:].diagonal() + _ROUNDING * scores.abs().amax(1)
            is_ahead = scores[:, :count] > bar[:, None]
            is_ahead[owned[users].nonzero()] = False
            ahead = is_ahead.sum(1)
            is_open[start : start + _PROBED_CASES] = (ahead < cutoff).cpu().numpy()
    ranks[is_open] = _rank(scorer, replace(cases, held_out=held_out.select(is_open)), device).full
    return ranks


def block_size(n_items: int, device: torch.device) -> int:
    """The users whose scores are held at once."""
    return max(1, _BLOCK[device.type] // n_items)


def _rank(
    scorer: Scorer,
    cases: Cases,
    device: torch.device,
    negatives: Sequence[Negatives] = (),
    depth: int = 0,
) -> Ranking:
    held_out = cases.held_out
    seen = cases.barred
    closed = torch.from_numpy(cases.closed).to(device)
    users, user_index = np.unique(held_out.user, return_inverse=True)
    ranking = Ranking(
        np.zeros(len(held_out), np.int64),
        {sampler.count: np.zeros(len(held_out), np.int64) for sampler in negatives},
        np.zeros((len(users), min(depth, seen.n_items)), np.int32),
    )
    if isinstance(scorer, SparseScorer):
        _rank_sparsely(scorer, cases, negatives, ranking)
        return ranking
    size = block_size(seen.n_items, device)
    for start in range(0, len(users), size):
        chosen = users[start : start + size]
        scores = without_seen(own_scores(scorer, chosen, seen.n_items, device), chosen, seen)
        scores.index_fill_(1, closed, -torch.inf)
        if depth:
            ranking.top[start : start + size] = top_items(scores, ranking.top.shape[1])[0]
        first, last = np.searchsorted(user_index, [start, start + size])
        for case in range(first, last, size):
            block = slice(case, min(case + size, last))
            rows, items = (
                torch.from_numpy(x).to(device) for x in (user_index[block, None] - start, held_out.item[block, None])
            )
            own = scores[rows, items]
            ranking.full[block] = _full_ranks(scores, rows, items)
            for sampler in negatives:
                numbers = torch.from_numpy(sampler.draw(held_out.user[block], held_out.item[block])).to(device)
                ahead = _comes_first(scores.take(rows * seen.n_items + numbers), numbers, own, items)
                ranking.sampled[sampler.count][block] = ahead.sum(1).cpu().numpy() + 1
    return ranking


def _rank_sparsely(scorer: SparseScorer, cases: Cases, negatives: Sequence[Negatives], ranking: Ranking) -> None:
    held_out = cases.held_out
    users, starts = np.unique(held_out.user, return_index=True)
    order = UsualOrder(scorer, np.isin(np.arange(held_out.n_items), cases.closed, invert=True))
    of_users = zip(order.of_each(users, cases.barred), starts, held_out.user.searchsorted(users, "right"), strict=True)
    for row, (scores, start, stop) in enumerate(of_users):
        items = held_out.item[start:stop]
        ranking.full[start:stop] = scores.ranks(items)
        if depth := ranking.top.shape[1]:
            ranking.top[row] = scores.top(depth)[0]
        for sampler in negatives:
            ahead = scores.standing(sampler.draw(held_out.user[start:stop], items)) > scores.standing(items[:, None])
            ranking.sampled[sampler.count][start:stop] = ahead.sum(1) + 1


def own_scores(scorer: Scorer, users: np.ndarray, n_items: int, device: torch.device) -> Tensor:
    """The users' scores, checked, in a tensor that the caller may overwrite.

    A scorer may return a table that it keeps. Only a `DotScorer` is known to make a new one.
    """
    scores = scorer(torch.from_numpy(users).to(device))
    if scores.shape != (len(users), n_items):
        raise CdrecError(f"The model scored a {tuple(scores.shape)} block where {len(users), n_items} was due.")
    must_copy = not isinstance(scorer, DotScorer)
    return finite(scores.to(device, torch.float32, copy=must_copy, memory_format=torch.contiguous_format))


def without_seen(scores: Tensor, users: np.ndarray, seen: Interactions) -> Tensor:
    rows, items = (torch.from_numpy(index).to(scores.device) for index in seen.of_users(users))
    scores[rows, items] = -torch.inf
    return scores


def finite(scores: Tensor) -> Tensor:
    if not all(bound.isfinite() for bound in scores.aminmax()):
        raise DivergenceError("The model gave NaN or infinite scores. If it was being trained, try a lower --lr.")
    return scores


def _comes_first(rivals: Tensor, numbers: Tensor, own: Tensor, items: Tensor) -> Tensor:
    return (rivals > own) | ((rivals == own) & (numbers < items))


def _full_ranks(scores: Tensor, rows: Tensor, items: Tensor) -> list[int]:
    """Each case's rank in its row of the scores. `rows` and `items` are columns."""
    if not scores.is_cpu:
        numbers = torch.arange(scores.shape[1], device=scores.device)
        return (_comes_first(scores[rows[:, 0]], numbers, scores[rows, items], items).sum(1) + 1).tolist()
    # One pass over a row, where torch would make several over the block.
    table = scores.numpy()
    ranks = []
    for row, item in zip(rows.flatten().tolist(), items.flatten().tolist(), strict=True):
        own = table[row, item]
        ranks.append(int(np.count_nonzero(table[row, :item] >= own) + np.count_nonzero(table[row, item:] > own)) + 1)
    return ranks


def top_items(scores: Tensor, depth: int, numbers: Tensor | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best items, in the order that ranks count them, and their scores. Items scored -inf become -1.

    `numbers` are the columns' items, where those are not in order.
    """
    values, columns = top(scores, min(depth + 1, scores.shape[1]))
    best = values.cpu().numpy()
    if len(tied := torch.from_numpy((best[:, 1:] == best[:, :-1]).any(1).nonzero()[0])):
        # topk breaks ties at will, so those rows are redone on integers that hold the score, then the item number.
        bits = (scores[tied] + 0.0).view(torch.int32)
        keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).long() << 32
        keys -= torch.arange(scores.shape[1], device=scores.device) if numbers is None else numbers
        columns[tied] = top(keys, columns.shape[1])[1]
    items = (columns if numbers is None else numbers.take(columns)).cpu().numpy()
    return np.where(best == -np.inf, -1, items)[:, :depth], best[:, :depth]
