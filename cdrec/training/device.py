"""Choose the device and make it ready for training."""

import ctypes
import os
import platform

import torch

from cdrec.errors import CdrecError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(name: str = "auto") -> torch.device:
    name = name.lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in available:
        raise CdrecError(f"Device {name!r} is not available. This machine has: {', '.join(available)}.")
    return torch.device(name)


def reuse_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, only to fault them in again at the next step."""
    # oneDNN keeps a kernel for each shape. Batches of ever new shapes would pin holes in the heap with 1,024 of them.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
