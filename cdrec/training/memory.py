"""Refuse a stage that cannot fit, and turn a failed allocation into advice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from cdrec.errors import DeviceError, OutOfMemoryError
from cdrec.models.base import Model
from cdrec.training.device import forked_randomness, release_freed_memory
from cdrec.training.sampling import Sampler

_COPIES = 3  # of each tuned weight: Adam's two moments, and the best so far
_MOST_ACTIVATIONS = 100  # times the weights; with that much room, no step is tried
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_ADVICE = "Lower --dim, --layers or --batch-size, or prepare less data with --min-user and --min-item."


def free_bytes(device: torch.device) -> int:
    """What is left beside the data, the graphs and the weights that the process holds."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    release_freed_memory()
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        limit = int(_CONTAINER_LIMIT.read_text())
        held = psutil.Process().memory_info()
        free = min(free, limit - (held.rss - held.shared))  # mapped libraries can be dropped, and read again
    return free


def require_room(
    model: Model, sampler: Sampler | None, tuned: Sequence[Tensor], size: int, device: torch.device, label: str
) -> None:
    """Refuse a stage that cannot fit. The estimate is a lower bound, so one that fits always runs."""
    weights = sum(weight.nbytes for weight in tuned)
    free = free_bytes(device)
    needed = (_COPIES + 1) * weights
    if sampler is not None and needed < free < _MOST_ACTIVATIONS * sum(each.nbytes for each in model.parameters()):
        # Gradients arise as activations are freed.
        needed = max(needed, _COPIES * weights + _activation_bytes(model, sampler, size, device))
        free = free_bytes(device)  # the step has built its graphs
    if needed >= free:
        raise OutOfMemoryError(
            f"{label} needs at least {needed / 1e9:.1f} GB more on {device}, which has {free / 1e9:.1f} GB left. "
            f"{_ADVICE}"
        )


def _activation_bytes(model: Model, sampler: Sampler, size: int, device: torch.device) -> int:
    """What one step would keep for its backward pass. Nothing is kept, and training draws what it would have drawn."""
    kept: dict[int, int] = {}
    weights = {each.data_ptr() for each in model.parameters()}

    def count(tensor: Tensor) -> None:
        if tensor.grad_fn and not tensor._is_view() and tensor.data_ptr() not in weights:
            kept[tensor.grad_fn._sequence_nr()] = tensor.nbytes

    rng = np.random.default_rng(0)
    hooks = torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.empty(0))
    with forked_randomness(device), hooks:
        model.train().start_epoch(rng)
        model.loss(next(iter(sampler(rng, size, device))))
    return sum(kept.values())


@contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise OutOfMemoryError(f"The GPU ran out of memory. {_ADVICE} Or use --device cpu.") from error
    except torch.AcceleratorError as error:
        raise DeviceError(f"The GPU failed: {str(error).partition('\n')[0]}. The same command resumes.") from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "can't allocate memory" not in str(error):
            raise
        raise OutOfMemoryError(f"The machine ran out of memory. {_ADVICE}") from error
