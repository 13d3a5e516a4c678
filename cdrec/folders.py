"""Result folders that are whole or marked as unfinished, and that one process writes at a time."""

import glob
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from cdrec.errors import CdrecError
from cdrec.storage import UNFINISHED, digest, flush, read_json, replace_json, scratch_beside, writing

_LOCK = ".lock"
_JOB = "job.json"
_RESULT = "result"
_NAMES = "names.json"
_RANDOM_PART = "[0-9a-f]" * 8 + ".partial"
_SCRATCH = f".*.{_RANDOM_PART}"


def is_resumable(path: Path) -> bool:
    return (path / UNFINISHED / _JOB).exists()


def is_unused(path: Path) -> bool:
    """Whether a path is free: absent, empty, or holding only what is left of a write that never ended."""
    if not path.is_dir():
        return not path.exists()
    ours = {_LOCK, UNFINISHED, *_half_published(path)}
    return not is_resumable(path) and all(each.name in ours or each.match(_SCRATCH) for each in path.iterdir())


def _half_published(path: Path) -> list[str]:
    return read_json(file) if (file := path / UNFINISHED / _NAMES).exists() else []


def require_unused(path: Path) -> None:
    if not is_unused(path):
        raise CdrecError(f"{path} already exists. Choose another --out, or remove it first.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, which the system releases when its process dies."""
    lock = filelock.FileLock(folder / _LOCK)
    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(filelock.Timeout):
                lock.acquire(blocking=False)
        if not lock.is_locked:
            raise CdrecError(f"Another process is working in {folder}. Wait for it, or choose another --out.")
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):
                (folder / _LOCK).unlink()
            lock.release()


class Unfinished:
    """A folder that is being filled. Readers refuse it until `publish` has ended."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / UNFINISHED

    @contextmanager
    def publish(self) -> Iterator[Path]:
        result = self.work / _RESULT
        shutil.rmtree(result, ignore_errors=True)
        with writing(self.path):
            result.mkdir()
            yield result
            flush(result)
            replace_json(self.work / _NAMES, [each.name for each in result.iterdir()])
            _move_contents(result, self.path)
        self.discard()

    def discard(self) -> None:
        """Remove the unfinished work, by renaming first, since a crash could leave half of a removal."""
        shutil.rmtree(self.work.rename(scratch_beside(self.work)), ignore_errors=True)


@contextmanager
def unfinished_folder(path: Path, job: Mapping[str, Any] | None = None) -> Iterator[Unfinished]:
    """Hold a folder while it is being filled.

    What a `job` keeps in `work` outlasts a failure, for the same job alone. Otherwise nothing is left.
    """

    def require_ours() -> None:
        if job is None or not is_resumable(path):
            return require_unused(path)
        earlier = read_json(path / UNFINISHED / _JOB)
        if differing := [key for key in {**job, **earlier} if digest(job.get(key)) != digest(earlier.get(key))]:
            raise CdrecError(
                f"{path} holds an unfinished run that differs in {', '.join(differing[:8])}. Repeat its command to "
                "finish it, choose another --out, or remove it."
            )

    require_ours()  # so that no lock file appears in a stranger's folder
    folder = Unfinished(path)
    is_new = not path.exists()
    try:
        with _locked(path):
            require_ours()
            try:
                with writing(path):
                    folder.work.mkdir(exist_ok=True)
                _remove_scratch(path)
                if job is not None:
                    replace_json(folder.work / _JOB, job)
                yield folder
            finally:
                if folder.work.exists():
                    shutil.rmtree(folder.work / _RESULT, ignore_errors=True)
                    kept = [each for each in (*folder.work.iterdir(), *path.iterdir()) if each != folder.work]
                    if all(each.name in (_JOB, _LOCK) for each in kept):
                        folder.discard()
    finally:
        if is_new:
            with suppress(OSError):
                path.rmdir()  # only if it is empty


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` when the block succeeds, and is removed when it does not."""
    require_unused(path)
    if path.exists():  # it is filled, not replaced: it may be a mount point or the working directory
        with unfinished_folder(path) as folder, folder.publish() as scratch:
            yield scratch
        return
    scratch = scratch_beside(path)
    try:
        with writing(path):
            scratch.mkdir(parents=True)
            yield scratch
            flush(scratch)
            scratch.rename(path)  # fails if another process was quicker
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    for abandoned in path.parent.glob(f".{glob.escape(path.name)}.{_RANDOM_PART}"):
        shutil.rmtree(abandoned, ignore_errors=True)


@contextmanager
def replaced_folder(path: Path, outdated: str) -> Iterator[Path]:
    """Yield a scratch folder whose files replace those in `path`.

    For what is derived from other results. The old files stay until the new ones are whole.

    Then those that match `outdated` go. Files that the user added, such as a compiled PDF, are left alone.
    """
    with writing(path):
        (scratch := scratch_beside(path)).mkdir()
        try:
            yield scratch
            for file in list(path.rglob("*")):
                if re.fullmatch(outdated, file.relative_to(path).as_posix()):
                    file.unlink()
            _move_contents(scratch, path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def require_workable(path: Path, kind: str) -> None:
    if not (path / f".cdrec-{kind}").exists():
        require_unused(path)


@contextmanager
def working_folder(path: Path, kind: str) -> Iterator[None]:
    """Hold a folder that a command fills over time and resumes in. It must be new, or of the same `kind`."""
    require_workable(path, kind)
    with _locked(path):
        (path / f".cdrec-{kind}").touch()
        _remove_scratch(path)
        yield


def _move_contents(scratch: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for new in list(scratch.iterdir()):
        if new.is_dir():
            _move_contents(new, folder / new.name)
        else:
            new.replace(folder / new.name)


def _remove_scratch(folder: Path) -> None:
    for leftover in list(folder.rglob(_SCRATCH)):
        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink(missing_ok=True)
