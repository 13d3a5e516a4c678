"""Which of a user's items put an item on fusion's list, found by leaving out each in turn."""

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.models.base import Reason
from cdrec.models.fusion.ranker import Ranker
from cdrec.models.fusion.retriever import Retriever
from cdrec.models.fusion.walk import USERS_AT_ONCE

_RIVALS = 200  # the likeliest candidates, among which an item's standing is measured
_MOST_TRIED = 255  # of a user's items, the latest first
_MOST_EVENTS = 500_000  # in all copies of the history
_CAUSES = 3
_LEAST_LOSS = 0.02  # of log-odds
_LEAST_SHARE = 0.1
_UNNAMED = "it fits the user's activity"


def causes_of(
    retriever: Retriever, ranker: Ranker, domain: Domain, history: History, user: int, items: np.ndarray
) -> list[Reason]:
    """For each of the items, the user's items without which it loses the most log-odds against its rivals.

    A cause's kind is that of the signals whose change alone loses the most.
    """
    node = -1 if history.of_new_users else user
    own = retriever.history.input_from(history.of_one(user))
    latest = own.timeline().item[::-1]
    tried = latest[: min(_MOST_TRIED, max(1, _MOST_EVENTS // max(1, len(latest))))]
    device = retriever.device

    whole = retriever.for_users(domain, own, node)(torch.zeros(1, dtype=torch.int64, device=device))
    listed = torch.from_numpy(items).to(device)
    rivals = whole.candidates[whole.chances >= 0][:_RIVALS]
    field = torch.cat([listed, rivals[~torch.isin(rivals, listed)]])[None]
    features, kinds = whole.features_by_reason(field)

    def standing(of_field: Tensor) -> Tensor:
        """Each listed item's log-odds of being chosen from the field."""
        logs = ranker(of_field).double().log_softmax(1)[:, : len(items)]
        return logs - torch.log1p(-logs.exp().clamp(max=1 - 1e-12))

    before = standing(features)
    names = [str(name) for name in np.unique(kinds) if name]
    losses = []
    by_kind = []
    for start in range(0, len(tried), size := USERS_AT_ONCE[device.type]):
        block = tried[start : start + size]
        retrieve = retriever.for_users(domain, own.of_one(0, block.tolist()), node)
        without = retrieve(torch.arange(len(block), device=device)).features_by_reason(field.repeat(len(block), 1))[0]
        losses.append(before - standing(without))
        changed = (without.where(torch.from_numpy(kinds == name).to(device), features) for name in names)
        by_kind.append(torch.stack([before - standing(each) for each in changed], dim=2))
    if not losses:
        return [Reason("popularity", 1, None, item) for item in items.tolist()]
    loss = torch.cat(losses).clamp(min=0).cpu().numpy()  # tried items x listed items
    of_kinds = torch.cat(by_kind).cpu().numpy()

    reasons = []
    for place, item in enumerate(items.tolist()):
        causes = np.argsort(-loss[:, place], kind="stable")[:_CAUSES]
        least = max(_LEAST_LOSS, _LEAST_SHARE * loss[causes[0], place])
        for cause in causes[loss[causes, place] >= least]:
            kind = names[of_kinds[cause, place].argmax()] if of_kinds[cause, place].max() > 0 else _UNNAMED
            reasons.append(Reason(kind, float(loss[cause, place] / loss[:, place].sum()), int(tried[cause]), item))
        if loss[causes[0], place] < _LEAST_LOSS:
            reasons.append(Reason("popularity", 1, None, item))
    return reasons
