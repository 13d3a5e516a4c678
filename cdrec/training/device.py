"""Choose the device and make it ready for training."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cdrec.data.dataset import Dataset
from cdrec.errors import CdrecError

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_MANY_NODES = 1_000_000
_seeding = threading.RLock()


def choose_device(name: str = "auto") -> torch.device:
    name = str(name).lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in available:
        raise CdrecError(f"Device {name!r} is not available. This machine has: {', '.join(available)}.")
    return torch.device(name)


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


@contextmanager
def torch_for(dataset: Dataset) -> Iterator[None]:
    """Hold torch's allocator and random state for work on a dataset.

    A trainer seeds torch. The calling program's random numbers go on afterwards as if it had not.

    torch has one random state for all threads, so they take turns.
    """
    # This comes first, since torch decides on huge pages when it makes its first tensor.
    tune_allocators(len(dataset.users) + sum(map(len, dataset.items.values())))
    with _seeding, torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        yield
