"""Groups of tensors, and a record of plain values beside them, in one safetensors file with a checksum."""

import json
import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from cdrec.errors import CdrecError
from cdrec.storage import WEIGHTS, reading, replaced_file

Weights = dict[str, Tensor]


def write_tensors(path: Path, groups: Mapping[str, Weights], record: object = None) -> None:
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, weights in groups.items()
        for name, tensor in weights.items()
    }
    storages = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    for name, tensor in tensors.items():
        if storages[tensor.untyped_storage().data_ptr()] > 1:  # safetensors refuses tensors that share memory
            tensors[name] = tensor.clone()
    text = json.dumps([list(groups), record])
    with replaced_file(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors would let no one else read it
        try:
            safetensors.torch.save_file(tensors, scratch, {"cdrec": f"{_checksum(tensors, text)} {text}"})
        except SafetensorError as error:
            raise OSError(error) from error
        scratch.chmod(mode)


def read_tensors(path: Path) -> tuple[dict[str, Weights], Any]:
    with reading(path):
        try:
            with safe_open(path, "pt") as file:
                (checksum, text) = (file.metadata() or {})["cdrec"].split(" ", 1)
                names = file.keys()
                tensors = {name: file.get_tensor(name).clone() for name in names}  # and not a map of the file
        except SafetensorError as error:
            raise ValueError(error) from error
        if int(checksum) != _checksum(tensors, text):
            raise ValueError("its checksum differs")
    order, record = json.loads(text)
    groups: dict[str, Weights] = {group: {} for group in order}
    for key, tensor in tensors.items():
        group, name = key.rsplit("/", 1)
        groups[group][name] = tensor
    return groups, record


def _checksum(tensors: Weights, text: str) -> int:
    total = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name}{tensor.dtype}{list(tensor.shape)}".encode(), total)
        if tensor.numel():
            total = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, total)
    return total


def save_weights(stages: dict[str, Weights], run: Path) -> None:
    write_tensors(run / WEIGHTS, stages)


def load_weights(run: Path) -> dict[str, Weights]:
    return read_tensors(run / WEIGHTS)[0]


def copy_weights(model: torch.nn.Module) -> Weights:
    return {name: tensor.detach().clone() for name, tensor in model.state_dict().items()}


def put_weights(model: torch.nn.Module, weights: Weights) -> None:
    own = model.state_dict()
    differing = [name for name in own.keys() & weights.keys() if own[name].shape != weights[name].shape]
    if not differing:
        unmatched = model.load_state_dict(weights, strict=False)
        differing = unmatched.missing_keys + unmatched.unexpected_keys
    if differing:
        raise CdrecError(f"The stored weights do not fit the model, as in {min(differing)}. Has its recipe changed?")
