"""Run a program in a process of its own, for its time and peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from cdrec.errors import CdrecError
from cdrec.storage import read_json

TOOLS = Path(__file__).parent
WORKLOADS = TOOLS / "workloads.py"


class Finished(NamedTuple):
    output: str
    seconds: float
    peak_gb: float


def run_python(*arguments: object, python: Path | str = sys.executable) -> Finished:
    started = time.perf_counter()
    with subprocess.Popen([python, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise CdrecError(f"This failed: python {' '.join(map(str, arguments))}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Finished(output, time.perf_counter() - started, peak_bytes / 1e9)


def peer(*arguments: object, script: str = "peers.py") -> list[float]:
    return [float(figure) for figure in run_python("-W", "ignore", TOOLS / script, *arguments).output.split()]


def train(model: str, data: Path, out: Path, options: str, steps: int | None) -> tuple[dict[str, Any], Finished]:
    """`cdrec train`, with at most `steps` of each epoch. Gives the run's metrics too."""
    command = (TOOLS / "capped.py", steps) if steps else ("-m", "cdrec", "train")
    finished = run_python(*command, model, "--data", data, "--out", out, *options.split())
    return read_json(out / "metrics.json"), finished


def generated_logs(folder: Path, size: str) -> list[object]:
    """Write both domains' events, of a size that is given as `USERS,ITEMS,ROWS`. Gives the options to prepare them."""
    source, target = (folder / f"{domain}.parquet" for domain in ("source", "target"))
    run_python(WORKLOADS, "long-tailed", *size.split(","), source, target)
    return ["--source", source, "--target", target]
