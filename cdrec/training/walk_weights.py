"""Choose a walk's weights on validation cases."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdrec.data.queries import Queries
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.metrics import per_user
from cdrec.models.fusion.walk import USERS_AT_ONCE, Mixture, Parts, Walk
from cdrec.training.stage import STOPPING_METRIC

CHOICES = {
    "transition_weight": (0, 0.3, 1, 3, 10, 30),
    "own_weight": (0, 0.1, 0.3, 1, 3, 10),
    "link_weight": (0, 0.3, 1, 3, 10),
    "popularity_power": (-0.6, -0.4, -0.2, 0, 0.2, 0.4, 0.6),
    "step_ratio": (0.1, 0.25, 0.5, 1, 2, 4),
    "other_domain": (0, 0.1, 0.3, 1, 3),
}
_SHORTLIST = 200
_ROUNDS = 2
_BROAD = Mixture(step_ratio=0.5, popularity_power=-0.1)


class _Shortlists(NamedTuple):
    """Each user's likely items, with every walk's mass on them.

    A user's top ten under any mixture lie almost wholly in one shortlist, so each walk is taken once.
    """

    parts: Parts  # shortlist x users
    is_open: Tensor  # not an item that the user has
    user: np.ndarray  # of each case, as a column
    is_answer: Tensor  # shortlist x cases

    def merit(self, mixture: Mixture) -> float:
        scores = torch.where(self.is_open, mixture.combine(self.parts), -1)[:, self.user]
        own = (scores * self.is_answer).sum(0)
        ranks = torch.where(self.is_answer.any(0), (scores >= own).sum(0), 10**9).cpu().numpy()
        return per_user(self.user, ranks, [STOPPING_METRIC]).mean().item()


def _shortlists(model: Walk, cases: Cases, mixture: Mixture) -> _Shortlists:
    users, user_index = np.unique(cases.held_out.user, return_inverse=True)
    walk = model.user_walk(cases.domain, mixture)
    queries = Queries.of(model.history.input_from(cases.history))
    blocks = []
    for block in np.array_split(users, -(-len(users) // USERS_AT_ONCE[model.device.type])):
        parts = model.parts(cases.domain, walk, queries[block])
        scores = _BROAD.combine(parts).T.contiguous()
        scores[cases.barred.matrix[block].nonzero()] = -1
        scores[:, cases.closed] = -1
        values, items = (x.T for x in scores.topk(min(_SHORTLIST, scores.shape[1])))
        taken = [mass.gather(0, items) for steps in parts[:-1] for mass in steps]
        blocks.append([items, values >= 0, parts.popularity[items, 0], *taken])
    items, is_open, popularity, *masses = (torch.cat(each, dim=1) for each in zip(*blocks, strict=True))
    of_users, of_links, of_transitions, own = ([masses.pop(0) for _ in steps] for steps in parts[:-1])
    is_answer = items[:, user_index] == torch.from_numpy(cases.held_out.item).to(items.device)
    return _Shortlists(Parts(of_users, of_links, of_transitions, own, popularity), is_open, user_index, is_answer)


@torch.no_grad()
def choose_mixture(model: Walk, validation: Sequence[Cases]) -> dict[str, float]:
    """Choose the weights of the model's walks on validation cases: one at a time, twice over."""

    @lru_cache(len(CHOICES["other_domain"]) + 1)
    def shortlists(other_domain: float, sources: tuple[float, ...]) -> list[_Shortlists]:
        return [_shortlists(model, cases, Mixture(other_domain, sources=sources)) for cases in validation]

    @cache
    def merit(mixture: Mixture) -> float:
        return sum(each.merit(mixture) for each in shortlists(mixture.other_domain, mixture.sources))

    history = model.history
    count = len(history.source_sizes) if len(history.source) else 0
    present = {
        "link_weight": model.links,
        "transition_weight": model.transitions,
        "own_weight": model.reads_own,
        "other_domain": count == 1 or "source" in model.domains,
    }
    choices = {name: values for name, values in CHOICES.items() if present.get(name, True)}
    choices |= {f"source_{number}": CHOICES["other_domain"] for number in range(1, count + 1) if count > 1}
    best = {name: asdict(Mixture()).get(name, Mixture.other_domain) for name in choices}
    for name in list(choices) * _ROUNDS:
        best = max([best, *(best | {name: value} for value in choices[name])], key=lambda each: merit(Mixture.of(each)))
    return best
