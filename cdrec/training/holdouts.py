"""Cases that are cut from the training rows."""

from typing import NamedTuple

import numpy as np

from cdrec.data.history import Domain, History
from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases

_STOPPING_SHARE = 0.05
_MOST_STOPPING_CASES = 5000
_NEW_ITEM_SHARES = (0.02, 0.1)  # the least and the most, of the items


def stopping_cases(history: History, domain: Domain, rng: np.random.Generator) -> Cases:
    """Random rows to stop a stage on, where validation cannot. Their `history` is what is left to train on."""
    rows = history[domain]
    not_first = np.flatnonzero(np.diff(rows.user, prepend=-1) == 0)
    if not len(not_first):
        raise CdrecError(f"Training on the {domain} alone needs a user with two or more {domain} interactions.")
    count = np.clip(int(_STOPPING_SHARE * len(not_first)), 1, _MOST_STOPPING_CASES)
    held_out = np.isin(np.arange(len(rows)), rng.choice(not_first, count, replace=False))
    return Cases(domain, rows.select(held_out), history.without({domain: held_out}))


class InnerHoldout(NamedTuple):
    history: History  # what is left
    cases: list[Cases]  # of each domain that has some
    made_new: np.ndarray  # which target items have lost all their rows, to stand for new ones


def inner_holdouts(
    history: History, wanted: int, rng: np.random.Generator, with_new_items: bool = False
) -> list[InnerHoldout]:
    """Hold-outs that imitate the dataset's own split, until they have `wanted` cases or the rows run out.

    Under a split by time each leaves less than the one before, so the last one's history holds no case of any.

    An item that lacks rows by itself is in the catalogue because a case has it. So `with_new_items`, items are made
    new at random, whatever their cases, and being new says nothing about the answer.
    """
    found = []
    history = history.every_event
    target = history.target
    new_share = np.clip(np.mean(target.item_degree == 0), *_NEW_ITEM_SHARES) * with_new_items
    is_chosen = rng.random(target.n_items) < new_share
    for held_out, hidden in history.protocol.inner_cuts(history, rng):
        is_chosen = is_chosen if history.by_time else rng.random(target.n_items) < new_share
        stays = target.select(~hidden["target"]).item_degree > 0
        made_new = ~stays & (target.item_degree > 0) if history.protocol.holds_out_items else is_chosen & stays
        hidden = hidden | {"target": hidden["target"] | made_new[target.item]}
        left = history.without(hidden).distinct()
        all_cases = []
        if not len(left.target) or (len(history.source) and not len(left.source)):
            break
        share = wanted / max(1, sum(rows.sum() for rows in held_out.values()))
        is_asked = rng.random(history.n_users) < share
        for domain, rows in held_out.items():
            if len(asked := history[domain].select(rows & is_asked[history[domain].user]).distinct()):
                all_cases.append(Cases(domain, asked, left))
                wanted -= len(asked)
        if all_cases:
            found.append(InnerHoldout(left, all_cases, made_new))
        if share <= 1:
            break
    return found
