"""The software and hardware that a result depends on."""

import platform
from importlib.metadata import version

import numpy as np
import torch

from cdrec import __version__
from cdrec.errors import CdrecError
from cdrec.graph.backend import KERNELS, kernel_for
from cdrec.graph.dgl_wheel import dgl_version
from cdrec.graph.heterograph import Heterograph
from cdrec.graph.interactions import CHOSE
from cdrec.runs.records import Environment
from cdrec.training.device import choose_device

_PACKAGES = ("torch", "numpy", "scipy", "pandas", "pyarrow", "statsmodels")


def versions() -> dict[str, str]:
    ours = {"cdrec": __version__, "python": platform.python_version(), "dgl": dgl_version() or "none"}
    return ours | {name: version(name) for name in _PACKAGES}


def how_it_ran(device: torch.device) -> Environment:
    return {
        "device": str(device),
        "kernel": kernel_for(device),
        "threads": torch.get_num_threads(),
        "versions": versions(),
    }


def diagnose(device_name: str) -> dict[str, str]:
    """The installation's facts. It runs the kernel too, so that a broken one shows here."""
    device = choose_device(device_name)
    kernel = kernel_for(device)
    graph = Heterograph({"user": 2, "item": 1}, {CHOSE: (np.array([0, 1]), np.array([0, 0]))}, device)
    if (total := graph.adjacency(CHOSE).sum(torch.tensor([[1.0], [2.0]], device=device)).item()) != 3:
        raise CdrecError(f"The {kernel} kernel on {device} added 1 and 2 to {total}. Install torch and DGL again.")
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    gpus = str(torch.cuda.device_count()) if torch.version.cuda else "none: this torch build has no CUDA"
    return versions() | {
        "gpus": gpus,
        "device": f"{device} ({hardware})",
        "kernel": f"{kernel}: {KERNELS[kernel]}",
        "self-test": "passed",
    }
