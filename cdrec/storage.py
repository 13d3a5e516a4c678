"""Files that are written whole or not at all, and read with a check that they still are."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdrec.errors import CdrecError, WriteError

if TYPE_CHECKING:
    import pandas as pd
    from pydantic import TypeAdapter

WEIGHTS = "weights.safetensors"
UNFINISHED = ".unfinished"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "cdrec"


def scratch_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def flush(path: Path) -> None:
    """Get a file, or a folder's files, onto the disk before a rename says that they are whole."""
    for each in filter(Path.is_file, [path, *path.rglob("*")]):
        with each.open("rb+") as file:
            os.fsync(file.fileno())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replaced_file(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path`. A reader, or a crash, meets the old content or the new."""
    scratch = scratch_beside(path)
    with writing(path):
        try:
            yield scratch
            flush(scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    def require_new() -> None:
        if path.exists():
            raise CdrecError(f"{path} already exists. Choose another name, or remove it first.")

    require_new()
    with replaced_file(path) as scratch:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        require_new()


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
    with replaced_file(path) as scratch:
        write_json(scratch, value)


def write_table(path: Path, table: pd.DataFrame) -> None:
    table.to_parquet(path, index=False, write_page_checksum=True)


def read_table(path: Path, columns: Iterable[str] = ()) -> pd.DataFrame:
    import pandas as pd
    import pyarrow as pa

    with reading(path):
        try:
            table = pd.read_parquet(path, page_checksum_verification=True)
        except pa.ArrowException as error:
            raise ValueError(error) from error
        require_keys(table, columns)
    return table


def require_keys(record: Any, keys: Iterable[str]) -> None:
    """Refuse a stored table or record that lacks a key. For use while `reading`."""
    if lacking := [key for key in keys if key not in record]:
        raise ValueError(f"it lacks {', '.join(lacking)}")


def checked[Record](kind: type[Record], stored: Any) -> Record:
    """Stored JSON as a record of this `TypedDict`. For use while `reading`."""
    from pydantic import ValidationError

    try:
        _validator(kind).validate_python(stored)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ValueError(f"it lacks {place}" if first["type"] == "missing" else f"{place}: {first['msg']}") from error
    return stored


@cache
def _validator(kind: type) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def digest(value: object, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def read_manifest(path: Path, kind: str, supported_version: int) -> dict[str, Any]:
    if (path.parent / UNFINISHED).exists():
        raise CdrecError(f"{path.parent} is unfinished. If nothing is working on it, repeat the command that began it.")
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
