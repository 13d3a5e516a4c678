"""Import DGL beside a current torch, and decide which kernel aggregates on a device."""

import importlib
import os
import sys
import threading
import types
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Literal

import torch

from cdrec.errors import CdrecError
from cdrec.graph.dgl_wheel import cached_dgl, installed_dgl

Kernel = Literal["dgl", "torch-bag", "torch-csr"]
KERNELS: dict[Kernel, str] = {
    "dgl": "DGL's update_all(copy_u, sum); sums with edge weights go through torch",
    "torch-bag": "torch's embedding_bag over the heterograph's CSR arrays",
    "torch-csr": "torch multiplies by the heterograph's CSR arrays (cuSPARSE), as it must unless DGL has CUDA kernels",
}
chosen_library = ContextVar("chosen_library", default="dgl")
_loading = threading.Lock()


@cache
def load_dgl() -> types.ModuleType:
    """Import DGL: an installed 2.x, or else the one in cdrec's cache."""
    with _loading:
        if (installation := installed_dgl()) is None:
            if "dgl" in sys.modules:
                raise CdrecError("This program has imported a DGL older than 2.0. Remove it: pip uninstall dgl")
            installation = cached_dgl()
            sys.path.insert(0, str(installation.folder))
        if "dgl" not in sys.modules and not _graphbolt_can_load(installation.folder / "dgl"):
            # GraphBolt, which cdrec does not use, is the one part of DGL that is tied to old torch builds.
            sys.modules["dgl.graphbolt"] = types.ModuleType("dgl.graphbolt")
        os.environ.setdefault("DGLBACKEND", "pytorch")  # else DGL prints a notice and writes to the home folder
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # old escapes in its docstrings
            return importlib.import_module("dgl")


def use_threads(count: int) -> None:
    """Set the number of CPU threads of torch and DGL.

    Sums are split among threads, so results repeat exactly only with the same number of them.
    """
    torch.set_num_threads(count)
    load_dgl().utils.set_num_threads(count)


@cache
def use_one_thread_after_fork() -> None:
    """A forked child lacks its parent's OpenMP threads, and would wait for them for ever."""

    def in_child() -> None:
        use_threads(1) if "dgl" in sys.modules else torch.set_num_threads(1)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


def _graphbolt_can_load(package: Path) -> bool:
    return any((package / "graphbolt").glob(f"*graphbolt_pytorch_{torch.__version__.split('+')[0]}.*"))


@contextmanager
def using_kernel(library: str) -> Iterator[None]:
    """Aggregate by `dgl` or by `torch` in the graphs that are built meanwhile."""
    if library not in ("dgl", "torch"):
        raise CdrecError(f"kernel must be dgl or torch, not {library!r}.")
    with chosen_library.set(library):
        yield


def kernel_for(device: torch.device) -> Kernel:
    """The aggregation kernel for a device: DGL's where it runs there, unless torch's was chosen."""
    wants_dgl = chosen_library.get() == "dgl"
    if device.type == "cpu":  # so that a model without a graph needs no DGL
        return "dgl" if wants_dgl else "torch-bag"
    return "dgl" if wants_dgl and _dgl_runs_on(device) else "torch-csr"


@cache
def _dgl_runs_on(device: torch.device) -> bool:
    dgl = load_dgl()
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError:
        return False
    return True
