"""Fit fusion's runs into the user's minutes, by timing a little of their work on this machine."""

import time
from typing import NamedTuple

import numpy as np
import torch

from cdrec.data.dataset import Dataset
from cdrec.data.history import TARGET_ONLY
from cdrec.data.split import Split
from cdrec.models.fusion.retriever import Retriever, signal_places, signals_at
from cdrec.models.fusion.signals import SIGNALS
from cdrec.models.fusion.walk import USERS_AT_ONCE, is_large
from cdrec.runs.execute import new_trainer
from cdrec.training.content import item_content
from cdrec.training.device import torch_for
from cdrec.training.holdouts import inner_holdouts

_MOST_CASES = 40_000
_LEAST_CASES = 2000
_LEAST_USERS = 1000
_SECONDS_A_CASE = 3e-4  # of the ranker's training, which hardly depends on the machine's size
_FINAL_RUN = 0.7  # of a run that is tested


class Effort(NamedTuple):
    cases: int  # that fusion's ranker learns from
    users: int | None  # whose validation and test cases are ranked; None for all


@torch.no_grad()
def affordable_effort(dataset: Dataset, runs: int, seconds: float, device: torch.device) -> Effort:
    """The effort at which this many runs of fusion, and a final one, take about `seconds`. It has a floor."""
    history = dataset.history(Split.TRAIN)
    holdouts = inner_holdouts(history, _MOST_CASES, np.random.default_rng(0))
    inner = [cases.held_out for holdout in holdouts for cases in holdout.cases]
    held_out = [dataset.interactions("target", split) for split in (Split.VALID, Split.TEST)]
    retriever = Retriever(signals_at(signal_places(SIGNALS)), history, None, None, device, pruned=is_large(history))
    sample = torch.from_numpy(np.unique(held_out[0].user)[: USERS_AT_ONCE[device.type]]).to(device)

    def rank() -> None:
        retrieve(sample).features(slice(None)).sum().item()

    with torch_for(dataset):
        started = time.perf_counter()
        retriever.content = item_content(new_trainer("fusion", dataset, 0, device, validates=False), TARGET_ONLY)
        encoded = time.perf_counter()
        retriever.fitted = retriever.fit_signals()
        retrieve = retriever.for_users("target", history)
        rank()
        ready = time.perf_counter()
        rank()
        a_user = (time.perf_counter() - ready) / len(sample)
    fixed = encoded - started + (ready - encoded) * (len(holdouts) + 2)
    users = sum(np.count_nonzero(each.user_degree) for each in (*inner, *held_out))
    cases = sum(map(len, inner))
    share = (seconds / (runs + _FINAL_RUN) - fixed) / (a_user * users + _SECONDS_A_CASE * cases)
    if share >= 1:
        return Effort(_MOST_CASES, None)
    tested = len(np.union1d(*(each.user for each in held_out)))
    sampled = max(_LEAST_USERS, int(share * tested))
    return Effort(max(_LEAST_CASES, int(share * cases)), sampled if sampled < tested else None)
