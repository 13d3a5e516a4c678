"""Train a graph encoder on the source domain, or take one from another run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import History
from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.lightgcn import LightGCN
from cdrec.training.checkpoint import load_weights
from cdrec.training.loop import Weights
from cdrec.training.sampling import TripleSampler
from cdrec.training.settings import PretrainingSettings
from cdrec.training.trainer import Trainer

_STOPPING_SHARE = 0.05
_MOST_STOPPING_CASES = 5000


def pretrain_users(
    trainer: Trainer, build: Callable[[InteractionGraph], LightGCN], settings: PretrainingSettings, ranks: bool = True
) -> tuple[Tensor, Tensor]:
    """The numbers of the users that the source knows, and their layer-0 vectors.

    A model that `ranks` stops on source rows that are set aside. Another stops when its loss levels off.
    """

    def encoder() -> Weights:
        if settings.pretrained:
            return _reuse(Path(settings.pretrained), trainer.history, settings)
        return _train(trainer, build, settings, ranks)

    trainer.labels.append("pre-trained")
    stored = trainer.remember("encoder", encoder)
    users = _user_numbers(stored["user_keys"], trainer.history)
    return users[users >= 0], stored["vectors"][users >= 0]


def _train(
    trainer: Trainer, build: Callable[[InteractionGraph], LightGCN], settings: PretrainingSettings, ranks: bool
) -> Weights:
    history = trainer.history
    cases = _source_cases(history, trainer.rng) if ranks else None
    source = cases.history.source if cases else history.source
    schedule = replace(settings, epochs=settings.pretrain_epochs or settings.epochs, lr=settings.pretrain_lr)
    model = build(InteractionGraph(source, trainer.device))
    trainer.fit(model, TripleSampler(source), schedule, "pretrain", cases or "loss")
    users, user_keys = np.flatnonzero(source.user_degree), hash_ids(history.user_ids)
    # Ids are stored as hashes, which lets another dataset find its users and check what the encoder saw.
    return {
        "vectors": model.users.cpu()[users],
        "user_keys": _as_tensor(user_keys[users]),
        "row_users": _as_tensor(user_keys[history.source.user]),
        "row_keys": _row_keys(history),
        "layers": torch.tensor(settings.layers),
    }


def _source_cases(history: History, rng: np.random.Generator) -> Cases:
    """No target affects this criterion, so the encoder serves any."""
    source = history.source
    not_first = np.flatnonzero(np.diff(source.user, prepend=-1) == 0)
    if not len(not_first):
        raise CdrecError("Pre-training needs a user with two or more source interactions.")
    count = np.clip(int(_STOPPING_SHARE * len(not_first)), 1, _MOST_STOPPING_CASES)
    held_out = np.isin(np.arange(len(source)), rng.choice(not_first, count, replace=False))
    return Cases("source", source.select(held_out), replace(history, source=source.select(~held_out)))


def _reuse(run: Path, history: History, settings: PretrainingSettings) -> Weights:
    encoder = load_weights(run).get("encoder")
    if encoder is None:
        raise CdrecError(f"{run} has no pre-trained encoder.")
    dim, layers = encoder["vectors"].shape[1], encoder["layers"].item()
    if (dim, layers) != (settings.dim, settings.layers):
        raise CdrecError(f"The encoder in {run} needs --dim {dim} --layers {layers}.")
    of_our_users = _user_numbers(encoder["row_users"], history) >= 0
    if not of_our_users.any():
        raise CdrecError(f"The encoder in {run} knows none of this dataset's users.")
    if foreign := int((of_our_users & ~torch.isin(encoder["row_keys"], _row_keys(history))).sum()):
        raise CdrecError(
            f"The encoder in {run} saw {foreign:,} interactions of this dataset's users that are not in its source "
            "training data, such as removed cross-listed rows. They could give away held-out items. "
            "Leave out --pretrained to pre-train on this dataset."
        )
    return encoder


def _user_numbers(keys: Tensor, history: History) -> Tensor:
    """-1 for a user that this history lacks."""
    return torch.from_numpy(pd.Index(hash_ids(history.user_ids).view(np.int64)).get_indexer(keys.numpy()))


def _row_keys(history: History) -> Tensor:
    source = history.source
    return _as_tensor(mix(hash_ids(history.user_ids)[source.user], hash_ids(history.source_item_ids)[source.item]))


def _as_tensor(keys: np.ndarray) -> Tensor:
    return torch.from_numpy(keys.view(np.int64))
