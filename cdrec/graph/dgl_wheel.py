"""Find a usable DGL, or fetch DGL's own wheel into cdrec's cache.

The wheels are tagged for Python 3.12, so pip will not install them as a dependency: it picks 0.1.3, of 2018. But DGL's
core is a plain C library, which any Python reaches through ctypes.
"""

import importlib.metadata
import importlib.util
import logging
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import filelock

from cdrec.errors import CdrecError
from cdrec.storage import cache_folder, writing

logger = logging.getLogger(__name__)

_PYTHON_TAG = "3.12"


class Wheel(NamedTuple):
    """One platform's DGL wheel, pinned by its hash."""

    version: str
    platform: str
    sha256: str

    @property
    def file_name(self) -> str:
        return f"dgl-{self.version}-cp312-cp312-{self.platform}.whl"

    @property
    def pip_options(self) -> list[str]:
        return ["--no-deps", "--only-binary=:all:", f"--python-version={_PYTHON_TAG}", f"--platform={self.platform}"]


WHEELS = {
    ("Linux", "x86_64"): Wheel(
        "2.1.0", "manylinux1_x86_64", "af9b5974d667d11b9b2dc153981241c248a314c1a54880d4a2af12a00470b78d"
    ),
    ("Linux", "aarch64"): Wheel(
        "2.1.0", "manylinux2014_aarch64", "0f8605418e71191f7a4b43a5a6597e655512c7a48171ac042993d77c676f3092"
    ),
    ("Darwin", "x86_64"): Wheel(
        "2.2.0", "macosx_11_0_x86_64", "4d1c68f412d2b9ad075eb4876b5b76b5660569dd5f457b6da46ed8a21676cd65"
    ),
    ("Darwin", "arm64"): Wheel(
        "2.2.0", "macosx_12_0_arm64", "b05d98c1dc8c8cd30de5aaffbca4905dd6426ba3bb17c967cc99317d0c2d5685"
    ),
    ("Windows", "AMD64"): Wheel(
        "2.2.1", "win_amd64", "2d3d0a6143688a4e89a9eff348411e778d880feec23d6bd6ac727bc257f95435"
    ),
}


class Installation(NamedTuple):
    """Where a DGL is, and its version."""

    folder: Path  # holds the `dgl` package
    version: str


def installed_dgl() -> Installation | None:
    """The DGL that `import dgl` would give, if it is 2.x."""
    spec = importlib.util.find_spec("dgl")
    if spec is None or spec.origin is None:
        return None
    folder = Path(spec.origin).parents[1]
    # An editable install keeps its metadata in another folder of the path.
    found = next(iter(importlib.metadata.distributions(name="dgl", path=[str(folder), *sys.path])), None)
    return Installation(folder, found.version) if found and found.version.startswith("2.") else None


def dgl_version() -> str | None:
    """The version of the DGL that would be loaded. Fetches nothing."""
    found = installed_dgl() or WHEELS.get((platform.system(), platform.machine()))
    return found.version if found else None


def cached_dgl() -> Installation:
    """The DGL in cdrec's cache, which the first call fetches.

    Other processes wait for that, and a fetch that is cut short leaves no package.
    """
    wheel = WHEELS.get((platform.system(), platform.machine()))
    if wheel is None:
        raise CdrecError(f"DGL has no wheel for {platform.platform()}. Build DGL 2.x from its source.")
    folder = cache_folder() / f"dgl-{wheel.version}-{wheel.platform}"
    if not folder.exists():
        with writing(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(f"{folder}.lock"):
                if not folder.exists():
                    _unpack(wheel, folder)
    return Installation(folder, wheel.version)


def _unpack(wheel: Wheel, folder: Path) -> None:
    """Install the wheel into `folder`.

    pip does the fetching, so the user's index, proxy and certificates apply.
    """
    cache = folder.parent
    is_carried = (cache / wheel.file_name).exists()
    logger.warning(f"{'Unpacking' if is_carried else 'Fetching'} DGL {wheel.version} into {folder}. This happens once.")
    with tempfile.TemporaryDirectory(prefix=".dgl-", dir=cache) as scratch:
        pinned = Path(scratch, "requirements.txt")
        target = Path(scratch, "site")
        pinned.write_text(f"dgl=={wheel.version} --hash=sha256:{wheel.sha256}\n")
        # -P keeps the working folder, which may hold a file named pip.py, off the path.
        command = [sys.executable, "-P", "-m", "pip", "install", "--quiet", "--no-input", "--no-user", "--retries=2"]
        command += [*wheel.pip_options, "--require-hashes", f"--requirement={pinned}", f"--target={target}"]
        command += ["--no-index", f"--find-links={cache}"] if is_carried else []
        pip = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if pip.returncode:
            raise _cannot_fetch(wheel, cache, pip.stderr)
        target.rename(folder)


def _cannot_fetch(wheel: Wheel, cache: Path, pip_errors: str) -> CdrecError:
    error = CdrecError(f"Cannot get DGL {wheel.version}. On a machine that reaches PyPI, run")
    error.add_note(f"pip download {' '.join(wheel.pip_options)} dgl=={wheel.version}")
    error.add_note(f"and copy {wheel.file_name} into {cache}. Then repeat this command.")
    lines = pip_errors.strip().splitlines()
    error.add_note("pip said: " + next((line for line in lines if line.startswith("ERROR")), "".join(lines[-1:])))
    return error
