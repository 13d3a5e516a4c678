"""Scores to ranks. Equal scores go to the lower item number, which `prepare` assigned by a hash."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Interactions
from cdrec.errors import CdrecError, DivergenceError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.negatives import Negatives
from cdrec.models.base import Model, PairScorer, Scorer

_BLOCK = {"cpu": 1 << 22, "cuda": 1 << 27}  # scores held at once
_PROBE_RATIO, _PROBED_CASES = 16, 128
_ROUNDING = 1e-4  # of the largest score; a product of another shape can swap scores that are closer


@dataclass(frozen=True)
class Ranking:
    full: np.ndarray  # each case's rank, from 1
    sampled: dict[int, np.ndarray]  # the same, by number of negatives
    top: np.ndarray  # users x depth: the best items of each user with a case; -1 where none is left


@torch.no_grad()
def rank_cases(
    model: Model, cases: Cases, device: torch.device, negatives: Sequence[Negatives] = (), depth: int = 0
) -> Ranking:
    scorer = model.eval().scorer(cases.domain, cases.input)
    return _rank(scorer, cases.held_out, cases.history[cases.domain], device, negatives, depth)


@torch.no_grad()
def leading_ranks(model: Model, cases: Cases, device: torch.device, cutoff: int) -> np.ndarray:
    """Each case's rank if it is at most `cutoff`, and else some larger number.

    Most cases lose to that many of the popular items alone, and need no more scores.
    """
    scorer = model.eval().scorer(cases.domain, cases.input)
    held_out, seen = cases.held_out, cases.history[cases.domain]
    is_open, ranks = np.ones(len(held_out), bool), np.full(len(held_out), cutoff + 1)
    if isinstance(scorer, PairScorer) and (count := seen.n_items // _PROBE_RATIO) >= 2 * _PROBED_CASES:
        probe = np.argsort(-seen.item_degree, kind="stable")[:count]
        owned = seen.matrix[:, probe]
        for start in range(0, len(held_out), _PROBED_CASES):
            users, items = (column[start : start + _PROBED_CASES] for column in (held_out.user, held_out.item))
            scores = _finite(scorer.among(*(torch.from_numpy(x).to(device) for x in (users, np.append(probe, items)))))
            bar = scores[:, count:].diagonal() + _ROUNDING * scores.abs().amax(1)
            scores[owned[users].nonzero()] = -torch.inf
            ahead = (scores[:, :count] > bar[:, None]).sum(1)
            is_open[start : start + _PROBED_CASES] = (ahead < cutoff).cpu().numpy()
    ranks[is_open] = _rank(scorer, held_out.select(is_open), seen, device).full
    return ranks


@torch.no_grad()
def best_unseen(
    scorer: Scorer, users: np.ndarray, seen: Interactions, device: torch.device, depth: int, barred: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Block by block: the users, their best items as `top_items` gives them, and those items' scores."""
    size, closed = _block_size(seen, device), torch.from_numpy(barred).to(device)
    for block in np.split(users, range(size, len(users), size)):
        scores = _unseen_scores(scorer, block, seen, device).index_fill_(1, closed, -torch.inf)
        items = top_items(scores, depth)
        yield block, items.cpu().numpy(), scores.gather(1, items.clamp(min=0)).cpu().numpy()


def _block_size(seen: Interactions, device: torch.device) -> int:
    return max(1, _BLOCK[device.type] // seen.n_items)


def _rank(
    scorer: Scorer,
    held_out: Interactions,
    seen: Interactions,
    device: torch.device,
    negatives: Sequence[Negatives] = (),
    depth: int = 0,
) -> Ranking:
    users, user_index = np.unique(held_out.user, return_inverse=True)
    ranking = Ranking(
        np.zeros(len(held_out), np.int64),
        {sampler.count: np.zeros(len(held_out), np.int64) for sampler in negatives},
        np.zeros((len(users), min(depth, seen.n_items)), np.int32),
    )
    size = _block_size(seen, device)
    for start in range(0, len(users), size):
        scores = _unseen_scores(scorer, users[start : start + size], seen, device)
        if depth:
            ranking.top[start : start + size] = top_items(scores, ranking.top.shape[1]).cpu().numpy()
        first, last = np.searchsorted(user_index, [start, start + size])
        for case in range(first, last, size):
            block = slice(case, min(case + size, last))
            rows, items = (
                torch.from_numpy(x).to(device) for x in (user_index[block] - start, held_out.item[block, None])
            )
            case_scores = scores if last - first == len(scores) else scores.index_select(0, rows)
            own = case_scores.gather(1, items)
            ranking.full[block] = _full_rank(case_scores, own, items).cpu().numpy()
            for sampler in negatives:
                numbers = torch.from_numpy(sampler.draw(held_out.user[block], held_out.item[block])).to(device)
                ahead = _comes_first(case_scores.gather(1, numbers), numbers, own, items)
                ranking.sampled[sampler.count][block] = ahead.sum(1).cpu().numpy() + 1
    return ranking


def _unseen_scores(scorer: Scorer, users: np.ndarray, seen: Interactions, device: torch.device) -> Tensor:
    scores = scorer(torch.from_numpy(users).to(device))
    if scores.shape != (len(users), seen.n_items):
        raise CdrecError(f"The model scored a {tuple(scores.shape)} block where {len(users), seen.n_items} was due.")
    scores = _finite(scores.to(device, torch.float32).contiguous())
    rows, items = (torch.from_numpy(index).to(device) for index in seen.matrix[users].nonzero())
    scores[rows, items] = -torch.inf
    return scores


def _finite(scores: Tensor) -> Tensor:
    if not all(bound.isfinite() for bound in scores.aminmax()):
        raise DivergenceError("The model gave NaN or infinite scores. If it was being trained, try a lower --lr.")
    return scores


def _comes_first(rivals: Tensor, numbers: Tensor, own: Tensor, items: Tensor) -> Tensor:
    return (rivals > own) | ((rivals == own) & (numbers < items))


def _full_rank(scores: Tensor, own: Tensor, items: Tensor) -> Tensor:
    """Comparing into floats is several times faster than summing booleans, so only rows with ties do the latter."""
    flags = torch.empty_like(scores)
    ahead = torch.gt(scores, own, out=flags).sum(1).long()
    tied = (torch.eq(scores, own, out=flags).sum(1) > 1).nonzero()[:, 0]
    numbers = torch.arange(scores.shape[1], device=scores.device)
    ahead[tied] = _comes_first(scores[tied], numbers, own[tied], items[tied]).sum(1)
    return ahead + 1


def top_items(scores: Tensor, depth: int) -> Tensor:
    """Each row's best items, in the order that ranks count them. Items scored -inf become -1."""
    values, items = scores.topk(min(depth + 1, scores.shape[1]))
    tied = (values[:, 1:] == values[:, :-1]).any(1).nonzero()[:, 0]
    # topk breaks ties at will, so those rows are redone on integers that hold the score, then the item number.
    bits = (scores[tied] + 0.0).view(torch.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).long() << 32
    items[tied] = keys.sub_(torch.arange(scores.shape[1], device=scores.device)).topk(items.shape[1]).indices
    return items.masked_fill_(values == -torch.inf, -1)[:, :depth]
