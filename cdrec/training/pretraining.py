"""Train a graph encoder on the source domain, or take one from another run."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import History
from cdrec.errors import CdrecError
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.graph_model import GraphModel, Pretrained
from cdrec.training.holdouts import stopping_cases
from cdrec.training.sampling import TripleSampler
from cdrec.training.settings import PretrainingSettings
from cdrec.training.stage import EncoderOrigin
from cdrec.training.trainer import Trainer
from cdrec.training.weights import Weights, load_weights

_MOST_UNKNOWN_USERS = 0.05
_LAYERS = "layers."


def pretrain(
    trainer: Trainer,
    build: Callable[[InteractionGraph], GraphModel],
    settings: PretrainingSettings,
    objective: str,
    ranks: bool = True,
) -> Pretrained:
    """Pre-train an encoder on the source, or reuse the one that the settings name.

    `objective` names the encoder and its loss; a reused encoder must have the same.

    A model that `ranks` stops on source rows that are set aside. Another stops when its loss levels off.
    """

    def encoder() -> Weights:
        if settings.pretrained:
            return _reuse(Path(settings.pretrained), trainer.history, settings, objective)
        return _train(trainer, build, settings, objective, ranks)

    stored = trainer.remember("encoder", encoder)
    trainer.labels.append("pre-trained")
    trainer.encoder = _origin(stored)
    users = _user_numbers(stored["user_keys"], trainer.history)
    layers = {name.removeprefix(_LAYERS): tensor for name, tensor in stored.items() if name.startswith(_LAYERS)}
    return Pretrained(users[users >= 0], stored["vectors"][users >= 0], layers)


def _train(
    trainer: Trainer,
    build: Callable[[InteractionGraph], GraphModel],
    settings: PretrainingSettings,
    objective: str,
    ranks: bool,
) -> Weights:
    history = trainer.history
    # No target affects this criterion, so the encoder serves any. A refit knows its epochs.
    cases = stopping_cases(history, "source", trainer.rng) if ranks and not trainer.refit_epochs else None
    source = cases.history.source if cases else history.source
    schedule = replace(settings, epochs=settings.pretrain_epochs or settings.epochs, lr=settings.pretrain_lr)
    model = build(InteractionGraph(source, trainer.device))
    trainer.fit(model, TripleSampler(source), schedule, "pretrain", [cases] if cases else "loss", shareable=True)
    users = np.flatnonzero(source.user_degree)
    user_keys = hash_ids(history.user_ids)
    origin = {"objective": objective, "seed": trainer.seed, "settings": asdict(settings)}
    # Ids are stored as hashes, which lets another dataset find its users and check what the encoder saw.
    return model.encoder.state_dict(prefix=_LAYERS) | {
        "vectors": model.users.cpu()[torch.from_numpy(users)],
        "user_keys": _as_tensor(user_keys[users]),
        "row_users": _as_tensor(user_keys[history.source.user]),
        "row_keys": _row_keys(history),
        "origin": torch.tensor(list(json.dumps(origin).encode()), dtype=torch.uint8),
    }


def _origin(encoder: Weights) -> EncoderOrigin:
    return json.loads(encoder["origin"].numpy().tobytes())


def _reuse(run: Path, history: History, settings: PretrainingSettings, objective: str) -> Weights:
    encoder = load_weights(run).get("encoder")
    if encoder is None:
        raise CdrecError(f"{run} has no pre-trained encoder.")
    origin = _origin(encoder)
    dim = origin["settings"]["dim"]
    layers = origin["settings"]["layers"]
    if (dim, layers) != (settings.dim, settings.layers):
        raise CdrecError(f"The encoder in {run} needs --dim {dim} --layers {layers}.")
    if origin["objective"] != objective:
        raise CdrecError(
            f"The encoder in {run} was trained as {origin['objective']}, and this run asks for {objective}."
        )
    ours = np.flatnonzero(history.source.user_degree)
    unknown = np.isin(ours, _user_numbers(encoder["user_keys"], history), invert=True)
    if unknown.mean() > _MOST_UNKNOWN_USERS:
        raise CdrecError(
            f"The encoder in {run} lacks {unknown.sum():,} of this dataset's {len(ours):,} source users. "
            "An encoder for several targets needs a dataset prepared with --users all."
        )
    of_our_users = _user_numbers(encoder["row_users"], history) >= 0
    if foreign := int((of_our_users & ~torch.isin(encoder["row_keys"], _row_keys(history))).sum()):
        raise CdrecError(
            f"The encoder in {run} saw {foreign:,} source rows of this dataset's users that are cross-listed, "
            "filtered out or held out here. They could give away held-out items. "
            "Leave out --pretrained to pre-train on this dataset."
        )
    return encoder


def _user_numbers(keys: Tensor, history: History) -> Tensor:
    """The history's number for each hashed user id, or -1."""
    return torch.from_numpy(pd.Index(hash_ids(history.user_ids).view(np.int64)).get_indexer(keys.numpy()))


def _row_keys(history: History) -> Tensor:
    source = history.source
    return _as_tensor(mix(hash_ids(history.user_ids)[source.user], hash_ids(history.source_item_ids)[source.item]))


def _as_tensor(keys: np.ndarray) -> Tensor:
    return torch.from_numpy(keys.view(np.int64))
