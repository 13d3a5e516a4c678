"""Open a raw file, whatever its compression, and say what is wrong with one that cannot be read."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.errors import CdrecError

MAX_LINE_BYTES = 16 << 20
CHUNK_BYTES = 4 << 20
_HEAD_BYTES = 1 << 18
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xfd7zXZ")


@dataclass
class BrokenLines:
    """Stops at a line that cannot be read or, on request, counts it."""

    origin: str
    skip: bool = False
    unit: str = "line"
    count: int = 0
    can_skip: bool = True  # whether the command has the option

    def found(self, line: int, cause: str, count: int = 1) -> None:
        if not self.skip:
            advice = f" --skip-broken skips and counts such {self.unit}s." * self.can_skip
            raise CdrecError(f"{self.origin}, {self.unit} {line}: {cause}.{advice}")
        self.count += count


@dataclass(frozen=True)
class Chunk:
    """Whole lines of a file."""

    data: bytes
    ends: np.ndarray  # where each line's newline stands
    first_line: int

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.ends, prepend=-1)

    def numbered_lines(self) -> Iterator[tuple[int, bytes]]:
        """Blank lines are left out."""
        return ((number, line) for number, line in enumerate(self.data.split(b"\n"), self.first_line) if line.strip())


class RawFile:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise CdrecError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
        self.path = path
        with path.open("rb") as file:
            magic = file.read(8)
        if magic.startswith(_ARCHIVES):
            raise CdrecError(f"{path} is a zip or xz archive, or a spreadsheet. Unpack it, or save it as CSV.")
        self.is_parquet = magic.startswith(b"PAR1")
        self.compression = next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)

    @contextmanager
    def stream(self) -> Iterator[pa.NativeFile]:
        try:
            with pa.input_stream(self.path, compression=self.compression) as stream:
                yield stream
        except OSError as error:
            if self.compression is None:
                raise
            raise CdrecError(
                f"{self.path}: the {self.compression} data is cut off or damaged, as after an interrupted download "
                f"({error}). Download it again."
            ) from error

    @cached_property
    def head(self) -> str:
        """The first lines, from which the format is recognised."""
        with self.stream() as stream:
            start = stream.read(_HEAD_BYTES)
        if len(start) == _HEAD_BYTES:
            start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1] or start
        if start[257:262] == b"ustar":
            raise CdrecError(f"{self.path} is a tar archive. Unpack it first.")
        text = start.decode("utf-8-sig", "replace")
        if "\0" in text:
            raise CdrecError(
                f"{self.path} is not UTF-8 text. If it is UTF-16 (Excel's 'Unicode text'), save it as UTF-8."
            )
        if not text.strip():
            raise CdrecError(f"{self.path} is empty.")
        if text.lstrip().lower().startswith(("<!doctype", "<html", "<head", "<body", "<!--", "<?xml")):
            raise CdrecError(f"{self.path} is an HTML page, not data: a download probably saved an error page.")
        return text

    def text_lines(self) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """Batches of line numbers and trimmed lines, without blank lines and comments."""
        if self.is_parquet or not self.head:
            raise CdrecError(f"{self.path} is not a text file.")
        for chunk in self.chunks():
            try:
                lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([chunk.data.decode()]), "\n").flatten())
            except UnicodeDecodeError as error:
                raise CdrecError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from error
            filled = np.flatnonzero(~np.asarray(pc.match_substring_regex(lines, r"^(#|$)")))
            yield chunk.first_line + filled, lines.take(filled)

    def chunks(self) -> Iterator[Chunk]:
        """The next chunk is decompressed while the caller parses this one."""
        with self.stream() as stream, ThreadPoolExecutor(1) as reader:
            block, rest, line = stream.read(CHUNK_BYTES).removeprefix(b"\xef\xbb\xbf"), b"", 1
            while block or rest:
                ahead = reader.submit(stream.read, CHUNK_BYTES)
                data = rest + (block or b"\n")
                ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
                if (ends[0] if len(ends) else len(data)) > MAX_LINE_BYTES:
                    raise CdrecError(f"{self.path}, line {line}: longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
                cut = ends[-1] + 1 if len(ends) else 0
                if cut:
                    yield Chunk(data[:cut], ends, line)
                block, rest, line = ahead.result(), data[cut:], line + len(ends)
