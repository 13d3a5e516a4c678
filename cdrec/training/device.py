"""Choose the device and make it ready for training."""

import ctypes
import logging
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from cdrec.data.dataset import Dataset
from cdrec.errors import CdrecError, DeviceError

logger = logging.getLogger(__name__)

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_MANY_NODES = 1_000_000
_seeding = threading.RLock()


def choose_device(name: str = "auto") -> torch.device:
    """The device of this name. `auto` is a GPU that works, or else the CPU."""
    name = str(name).lower()
    if name == "auto":
        return _best_device()
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in available:
        raise CdrecError(f"Device {name!r} is not available. This machine has: {', '.join(available)}.")
    device = torch.device(name)
    if device.index is not None:
        torch.cuda.set_device(device)  # or libraries would make their workspaces on the first
    if device.type == "cuda" and (fault := _fault_of(device)):
        raise DeviceError(f"{name} cannot run this build of torch: {fault}. Use --device cpu, or another build.")
    return device


def _best_device() -> torch.device:
    if torch.cuda.is_available():
        if not (fault := _fault_of(gpu := torch.device("cuda"))):
            return gpu
        logger.warning(f"Using the CPU, since the GPU cannot run this build of torch: {fault}.")
    return torch.device("cpu")


def _fault_of(gpu: torch.device) -> str | None:
    """Why a tiny kernel fails. torch lists a card as available even if it has no kernels for it."""
    try:
        total = torch.ones(2, device=gpu).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None if total == 2 else f"it added 1 and 1 to {total}"


def forked_randomness(device: torch.device) -> AbstractContextManager[None]:
    """Leave torch's random state as it was."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda")


def tune_allocators(nodes: int = 0) -> None:
    """Stop glibc from returning large blocks to the system, only to fault them in again at the next step.

    The holes that this leaves double a process's memory, so data with very many users and items gets the opposite.
    """
    # oneDNN keeps a kernel for each shape. Batches of ever new shapes would pin holes in the heap with 1,024 of them.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")
    if is_large := nodes > _MANY_NODES:
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages, which torch can fault in quickly
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 2**16 * is_large)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**23)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28 if is_large else 2**31 - 1)


def release_freed_memory() -> None:
    """Return to the system what `tune_allocators` has glibc keep, so that the process holds only what it uses."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def torch_for(dataset: Dataset) -> Iterator[None]:
    """Hold torch's allocator and random state for work on a dataset.

    A trainer seeds torch. The calling program's random numbers go on afterwards as if it had not.

    torch has one random state for all threads, so they take turns.
    """
    # This comes first, since torch decides on huge pages when it makes its first tensor.
    tune_allocators(len(dataset.users) + sum(map(len, dataset.items.values())))
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []  # asking the others would start them
    with _seeding, torch.random.fork_rng(gpus, device_type="cuda"):
        yield
