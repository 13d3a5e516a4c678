"""Teach fusion's ranker on inner hold-outs of the training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from cdrec.errors import TooLittleDataError
from cdrec.evaluation.cases import Cases
from cdrec.models.fusion.ranker import Lists, Ranker
from cdrec.models.fusion.retriever import Retriever
from cdrec.models.fusion.walk import USERS_AT_ONCE
from cdrec.progress import progress
from cdrec.training.holdouts import InnerHoldout
from cdrec.training.sampling import RowSampler
from cdrec.training.settings import Role, TrainingSettings
from cdrec.training.trainer import Trainer

_RIVALS = 64
_AMPLE_USERS = 10_000  # with the examples of fewer, the weight decay grows in proportion, or the ranker learns noise
_MOST_SCARCITY = 50
_FLAT_TOP = 15  # a candidate's chance to be a rival falls with its place plus this


def fit_ranker(
    trainer: Trainer, retriever: Retriever, holdouts: Sequence[InnerHoldout], settings: TrainingSettings, width: int
) -> Ranker:
    """Train fusion's ranker on inner hold-outs.

    Each hold-out's signals are computed anew from what it leaves, so no feature has seen its answer.
    """
    blocks: list[Lists] = []
    with progress(f"{trainer.name} examples", len(holdouts)) as show:
        for number, (history, all_cases, made_new) in enumerate(holdouts):
            show(number, f"hold-out {number + 1} of {len(holdouts)}")
            inner = replace(retriever, history=history)
            inner.fitted = inner.fit_signals()
            blocks += [lists for cases in all_cases for lists in _lists(inner, cases, made_new)]
    if not sum(len(lists.weight) for lists in blocks):
        raise TooLittleDataError(f"The training rows are too few for {trainer.name} to learn from. Try walk.")
    features, stands_for, weight = (torch.cat(column) for column in zip(*blocks, strict=True))
    blocks.clear()
    spread, mean = torch.std_mean(features[:, ::8].float(), (0, 1), correction=0)
    ranker = Ranker(mean, spread.clamp(min=0.01), width)
    sampler = RowSampler(features.numpy(), stands_for.numpy(), (weight / weight.mean()).numpy())
    scarcity = min(max(1, _AMPLE_USERS / weight.sum().item()), _MOST_SCARCITY)
    decays = {name: vars(settings)[name] * scarcity for name in settings.names_of(Role.WEIGHT_DECAY)}
    return trainer.fit(ranker, sampler, replace(settings, **decays), "ranker", "loss")


@torch.no_grad()
def _lists(retriever: Retriever, cases: Cases, made_new: np.ndarray) -> Iterator[Lists]:
    """The ranker's examples, one for each retrieved case. Users weigh alike, as in every metric."""
    retrieve = retriever.for_users(cases.domain, cases.history)
    held_out = cases.held_out
    device = retriever.device
    # An item without rows is in the catalogue only because someone's case has it. That must not be learnt.
    has_rows = cases.history[cases.domain].item_degree > 0
    is_known = torch.from_numpy(has_rows | made_new if cases.domain == "target" else has_rows).to(device)
    may_be_rival = is_known | (not made_new.any())
    for user in torch.from_numpy(np.unique(held_out.user)).split(USERS_AT_ONCE[device.type]):
        retrieved = retrieve(user.to(device))
        candidates = retrieved.candidates
        own = held_out.matrix[user.numpy()].tocoo()
        rows, items = (torch.from_numpy(each).to(device, torch.int64) for each in own.coords)
        case, place = ((candidates[rows] == items[:, None]) & is_known[items, None]).nonzero().unbind(1)
        row = rows[case]
        is_answer = torch.zeros_like(candidates, dtype=torch.bool)
        is_answer[row, place] = True
        if not len(row):
            continue
        rivals, stands_for = (x.to(device) for x in _draw_negatives(*candidates.shape))
        stands_for *= (~is_answer & (retrieved.chances >= 0) & may_be_rival[candidates]).gather(1, rivals)
        slot = is_answer.cumsum(1)[row, place] - 1
        answers = rivals.new_zeros(len(user), int(slot.max()) + 1).index_put_((row, slot), place)
        features = retrieved.features(torch.cat([rivals, answers], dim=1))
        of_rivals, of_answers = features.half().tensor_split([_RIVALS], dim=1)
        weight = 1 / torch.from_numpy(held_out.user_degree)[user][row.cpu()]
        yield Lists(torch.cat([of_answers[row, slot, None], of_rivals[row]], 1).cpu(), stands_for[row].cpu(), weight)


def _draw_negatives(users: int, depth: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Draw the negatives among each user's candidates.

    Places, one from each of equally likely strata, and the inverse of how often each is expected to be drawn.
    """
    expected = 1 / (torch.arange(depth) + _FLAT_TOP)
    expected *= _RIVALS / expected.sum()
    places = torch.searchsorted(expected.cumsum(0), torch.rand(users, 1) + torch.arange(_RIVALS)).clamp_(max=depth - 1)
    return places, 1 / expected[places]
