"""Import DGL beside a current torch, and decide which kernel aggregates on a device."""

import importlib
import os
import sys
import threading
import types
import warnings
from functools import cache
from pathlib import Path
from typing import Literal

import torch

from cdrec.errors import CdrecError
from cdrec.graph.dgl_wheel import cached_dgl, installed_dgl

Kernel = Literal["dgl", "torch-csr"]
KERNELS: dict[Kernel, str] = {
    "dgl": "DGL's update_all(copy_u, sum); sums with edge weights go through torch",
    "torch-csr": "this DGL build has no CUDA kernels, so torch multiplies by the heterograph's CSR arrays (cuSPARSE)",
}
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


@cache
def kernel_for(device: torch.device) -> Kernel:
    """The aggregation kernel for a device: DGL's where it runs there, and else torch's."""
    if device.type == "cpu":  # so that a model without a graph needs no DGL
        return "dgl"
    dgl = load_dgl()
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError:
        return "torch-csr"
    return "dgl"
