"""Cases that are cut from the training rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cdrec.data.history import DOMAINS, Domain, History, place_in_group
from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases

_STOPPING_SHARE = 0.05
_MOST_STOPPING_CASES = 5000
_FOLDS = 10
_MOST_CUT = 0.25  # of the rows, by hold-outs that build on each other
Masks = dict[Domain, np.ndarray]


def stopping_cases(history: History, domain: Domain, rng: np.random.Generator) -> Cases:
    """Random rows to stop a stage on, where validation cannot. Their `history` is what is left to train on."""
    rows = history[domain]
    not_first = np.flatnonzero(np.diff(rows.user, prepend=-1) == 0)
    if not len(not_first):
        raise CdrecError(f"Training on the {domain} alone needs a user with two or more {domain} interactions.")
    count = np.clip(int(_STOPPING_SHARE * len(not_first)), 1, _MOST_STOPPING_CASES)
    held_out = np.isin(np.arange(len(rows)), rng.choice(not_first, count, replace=False))
    return Cases(domain, rows.select(held_out), history.without({domain: held_out}))


class Rehearsal(NamedTuple):
    history: History  # what is left
    cases: list[Cases]  # of each domain that has some


def rehearsals(history: History, wanted: int, rng: np.random.Generator) -> list[Rehearsal]:
    """Hold-outs that imitate the dataset's own split, until they have `wanted` cases or the rows run out.

    Under a split by time each leaves less than the one before, so the last one's history holds no case of any.
    """
    found = []
    for held_out, later in _cuts(history, rng):
        left, all_cases = history.without(held_out | later), []
        if not len(left.target) or (len(history.source) and not len(left.source)):
            break
        share = wanted / max(1, sum(rows.sum() for rows in held_out.values()))
        is_asked = rng.random(history.n_users) < share
        for domain, rows in held_out.items():
            if len(asked := history[domain].select(rows & is_asked[history[domain].user])):
                all_cases.append(Cases(domain, asked, left))
                wanted -= len(asked)
        if all_cases:
            found.append(Rehearsal(left, all_cases))
        if share <= 1:
            break
    return found


def _cuts(history: History, rng: np.random.Generator) -> Iterator[tuple[Masks, Masks]]:
    """The rows to ask for, and for a split by time all rows from them on."""
    target = history.target
    if history.split == "temporal":
        for end, start in pairwise([np.inf, *np.quantile(target.time, [0.9, 0.8])]):
            later = {domain: history[domain].time > start for domain in DOMAINS}
            yield {"target": later["target"] & (target.time <= end)}, later
    elif history.by_time:
        yield from _last_events(history)
    else:
        fold = rng.permutation(len(target)) % _FOLDS
        if history.split == "cold-user":
            is_shared = history.source.user_degree > 0
            fold = np.where(is_shared, rng.permutation(history.n_users) % _FOLDS, -1)[target.user]
        for number in range(_FOLDS):
            yield {"target": fold == number}, {}


def _last_events(history: History) -> Iterator[tuple[Masks, Masks]]:
    """Each user's last event, then the one before it, and so on. A user's first event stays."""
    domains = history.next_domains
    events = history.timeline(domains)
    user, order, age, is_first = events.user, events.order, events.age, place_in_group(events.user) == 0
    horizon = np.full(history.n_users, np.inf)
    for number in range(_FOLDS):
        if number and ((age <= number) & ~is_first).mean() > _MOST_CUT:
            break
        asked, chosen = np.full(history.n_users, -1), (age == number) & ~is_first
        horizon[user[chosen]] = asked[user[chosen]] = order[chosen]
        yield (
            {each: history[each].order == asked[history[each].user] for each in domains},
            {each: history[each].order >= horizon[history[each].user] for each in DOMAINS},
        )
