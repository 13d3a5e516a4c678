"""Import DGL beside a current torch, and decide which kernel aggregates on a device."""

import importlib.util
import os
import sys
import types
from functools import cache
from pathlib import Path
from typing import Literal

import torch

from cdrec.errors import CdrecError

Kernel = Literal["dgl", "torch-csr"]
KERNELS: dict[Kernel, str] = {
    "dgl": "DGL's update_all(copy_u, sum); sums with edge weights go through torch",
    "torch-csr": "this DGL build has no CUDA kernels, so torch multiplies by the heterograph's CSR arrays (cuSPARSE)",
}


@cache
def load_dgl() -> types.ModuleType:
    spec = importlib.util.find_spec("dgl")
    if spec is None or spec.origin is None:
        raise CdrecError("DGL is not installed. Run `pip install dgl`, on Python 3.11 or 3.12.")
    if "dgl" not in sys.modules and not _graphbolt_can_load(Path(spec.origin).parent):
        # GraphBolt, which cdrec does not use, is the one part of DGL that is tied to old torch builds.
        sys.modules["dgl.graphbolt"] = types.ModuleType("dgl.graphbolt")
    os.environ.setdefault("DGLBACKEND", "pytorch")  # else DGL prints a notice and writes to the home folder
    return importlib.import_module("dgl")


def use_threads(count: int) -> None:
    """Sums are split among threads, so results repeat exactly only with the same number of them."""
    torch.set_num_threads(count)
    load_dgl().utils.set_num_threads(count)


def _graphbolt_can_load(package: Path) -> bool:
    return any((package / "graphbolt").glob(f"*graphbolt_pytorch_{torch.__version__.split('+')[0]}.*"))


@cache
def kernel_for(device: torch.device) -> Kernel:
    dgl = load_dgl()
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError:
        return "torch-csr"
    return "dgl"
