"""Result folders that appear whole or not at all, and the manifests that identify them."""

import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from cdrec.errors import CdrecError

WEIGHTS = "weights.safetensors"


def require_unused(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise CdrecError(f"{path} already exists. Choose another --out, or remove it first.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` when the block succeeds, and is removed when it does not."""
    require_unused(path)
    final, suffix = path.resolve(), f"{uuid.uuid4().hex[:8]}.partial"
    # An empty folder that exists is filled, not replaced: it may be a mount point or the working directory.
    scratch = final / f".{suffix}" if final.exists() else final.with_name(f".{final.name}.{suffix}")
    try:
        scratch.mkdir(parents=True)
        yield scratch
        if scratch.parent == final:
            for file in list(scratch.iterdir()):
                file.rename(final / file.name)
        else:
            scratch.rename(final)
    except OSError as error:
        raise CdrecError(f"Cannot write {path}: {error.strerror or error}. Nothing was left there.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replaced_folder(path: Path) -> Iterator[Path]:
    """For what is derived from other results. The old files stay until the new ones are whole.

    Files that the user added, such as a compiled PDF, are left alone.
    """
    with tempfile.TemporaryDirectory(".partial", f".{path.name}.", path.parent) as scratch:
        yield Path(scratch)
        path.mkdir(exist_ok=True)
        for new in list(Path(scratch).iterdir()):
            if (path / new.name).is_dir():
                shutil.rmtree(path / new.name)
            new.replace(path / new.name)


def require_workable(path: Path, kind: str) -> None:
    if not (path / f".cdrec-{kind}").exists():
        require_unused(path)


@contextmanager
def working_folder(path: Path, kind: str) -> Iterator[None]:
    """Hold a folder that a command fills over time and resumes in. It must be new, or of the same `kind`."""
    require_workable(path, kind)
    path.mkdir(parents=True, exist_ok=True)
    (path / f".cdrec-{kind}").touch()
    lock = filelock.FileLock(path / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise CdrecError(f"Another process is working in {path}. Wait for it, or choose another --out.") from error
    try:
        for leftover in list(path.rglob(".*.partial")):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield
    finally:
        lock.release()


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Name the stored file that the block fails to read."""
    try:
        yield path
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise CdrecError(f"{path} is missing or damaged: {error}") from error


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def replace_json(path: Path, value: object) -> None:
    """A reader, or a crash, meets the old content or the new."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    write_json(scratch, value)
    scratch.replace(path)


def digest(value: object, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def read_manifest(path: Path, kind: str, supported_version: int) -> dict[str, Any]:
    if not path.is_file():
        raise CdrecError(f"{path.parent} is not a cdrec {kind}: it has no {path.name}.")
    manifest = read_json(path)
    with reading(path):
        if manifest["format_version"] > supported_version:
            raise CdrecError(
                f"{path.parent} has {kind} format {manifest['format_version']}, and this cdrec reads up to "
                f"{supported_version}. Upgrade cdrec."
            )
    return manifest
