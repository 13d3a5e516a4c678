"""Check a training step on a GPU against the CPU, so that an untried path cannot give wrong results in silence."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from cdrec.errors import DeviceError
from cdrec.models.base import Model
from cdrec.training.device import forked_randomness
from cdrec.training.sampling import Sampler

_EXAMPLES = 64
_SKIPPED = ("empty", "resize", "log_sigmoid_backward")  # the last reads a buffer that CUDA leaves empty
_SKIPPED_TAGS = {torch.Tag.nondeterministic_seeded, torch.Tag.inplace_view}
_MASK = 1e8  # and beyond: a value that only keeps an entry out of a softmax
_TOLERANCE = 0.02  # of a result's norm; TF32 and other orders of addition stay far below it
_CANCELLED = 1e-4  # of the largest operand's norm; a result can be all rounding where its terms cancel


def require_the_cpus_step(model: Model, sampler: Sampler | None, device: torch.device, label: str) -> None:
    """Take a small step, with each of its operations done again on the CPU. Training draws what it would have drawn."""
    if sampler is None or device.type == "cpu":
        return
    rng = np.random.default_rng(0)
    with forked_randomness(device):
        model.train().start_epoch(rng)
        batch = next(iter(sampler(rng, _EXAMPLES, device)))
        with _AgainOnCpu() as check:
            model.loss(batch).backward()
    model.zero_grad()
    if check.differing:
        raise DeviceError(
            f"{label}: {check.differing[0]} gives other results on {device} than on the CPU. "
            "Use --device cpu, or another build of torch."
        )


class _AgainOnCpu(TorchDispatchMode):
    """Repeats each operation on copies of its operands. That needs no second model, and so serves any recipe."""

    def __init__(self) -> None:
        super().__init__()
        self.differing: list[str] = []

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if all(each.is_cpu for each in operands) or not _can_repeat(function, kwargs):
            return function(*args, **kwargs)
        copies = tree_map_only(Tensor, lambda each: each.detach().to("cpu", copy=True), (args, kwargs))
        result = function(*args, **kwargs)
        try:
            expected = function(*copies[0], **copies[1])
        except RuntimeError:  # a kernel that only GPUs have, or operands in their form
            return result
        ours, theirs = (tree_leaves(each)[:1] for each in (result, expected))  # the rest are indices and workspaces
        floor = _CANCELLED * max(
            (_norm(each) for each in tree_leaves(copies[0]) if isinstance(each, Tensor)), default=0
        )
        if not all(_agree(*pair, floor) for pair in zip(ours, theirs, strict=True)):
            self.differing.append(str(function))
        return result


def _can_repeat(function: Any, kwargs: dict[str, Any]) -> bool:
    """Not so for what only moves or allocates memory, nor for what is random."""
    is_skipped = any(part in function.name() for part in _SKIPPED) or not _SKIPPED_TAGS.isdisjoint(function.tags)
    return not (is_skipped or function.is_view or "device" in kwargs)


def _norm(x: Tensor) -> float:
    if x.layout != torch.strided or not x.is_floating_point():
        return 0
    return torch.linalg.vector_norm(x.where(x.abs() < _MASK, 0), dtype=torch.float64).item()


def _agree(ours: object, theirs: object, floor: float) -> bool:
    if not (isinstance(ours, Tensor) and isinstance(theirs, Tensor) and _norm(theirs) + floor):
        return True
    if theirs.layout != torch.strided or not theirs.is_floating_point():  # ties may break either way
        return True
    gap = (ours.detach().cpu() - theirs).where(theirs.abs() < _MASK, 0)
    return math.isfinite(error := gap.double().norm().item()) and error <= _TOLERANCE * _norm(theirs) + floor
