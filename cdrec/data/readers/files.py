"""Open a raw file, whatever its packing and encoding, and say what is wrong with one that cannot be read."""

import codecs
import lzma
import zlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip, igzip_lib

from cdrec.data.readers.archives import choose_member, is_workbook, require_sane_size
from cdrec.errors import CdrecError, NoRowsError
from cdrec.storage import digest, file_digest

MAX_LINE_BYTES = 16 << 20
CHUNK_BYTES = 4 << 20
ENCODING_ADVICE = "Save it as UTF-8, or name its encoding, as in --encoding cp1252"
_HEAD_BYTES = 1 << 18
# Tables have too little prose to tell more code pages apart.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ": "xz"}
# Arrow has no xz, and ISA-L unpacks gzip in half of its time.
_OPENERS: dict[str | None, Callable[..., Any]] = {"xz": lzma.open, "gzip": igzip.open}
_DAMAGED: Any = (OSError, EOFError, BadZipFile, lzma.LZMAError, zlib.error, igzip_lib.IsalError)
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_KINDS = {b"PAR1": "parquet", b"ARROW1": "feather", b"PK\x03\x04": "xlsx"}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file. Save it as xlsx or CSV",
    b"7z\xbc\xaf": "a 7z archive. Unpack it first",
    b"Rar!\x1a": "a RAR archive. Unpack it first",
    b"SQLite format": "a database. Export its table as CSV or Parquet",
}


@dataclass(frozen=True)
class Chunk:
    """Whole lines of a file, in UTF-8."""

    data: bytes
    ends: np.ndarray  # where each line's newline stands
    first_line: int

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.ends, prepend=-1)

    def numbered_lines(self) -> Iterator[tuple[int, bytes]]:
        """The lines with their numbers, without blank ones."""
        return ((number, line) for number, line in enumerate(self.data.split(b"\n"), self.first_line) if line.strip())


def _codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError, ValueError:
        raise CdrecError(f"There is no text encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    return codecs.lookup(encoding).name


class RawFile:
    """A file, a folder of Parquet parts, or a part of a file: `data.zip/ratings.csv` or `book.xlsx/Orders`."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.on_disk = next(place for place in (path, *path.parents) if place.exists())
        self.part = None if self.on_disk == path else path.relative_to(self.on_disk).as_posix()
        self.compression: str | None = None
        self._member: ZipInfo | None = None
        self._given_encoding = encoding and _codec_name(encoding)
        self.kind = "folder" if self.on_disk.is_dir() else self._recognise()
        if self.part and not self._member and self.kind != "xlsx":
            raise CdrecError(f"{path} does not exist.")

    def _recognise(self) -> str:
        if not self.on_disk.is_file():
            raise CdrecError(f"{self.path} is not a file.")
        if self._magic().startswith(_ZIP):
            with self._explained("zip"), ZipFile(self.on_disk) as archive:
                self._member = None if is_workbook(archive) else choose_member(archive, self.on_disk, self.part)
        magic = self._magic()
        for start, what in _UNSUPPORTED.items():
            if magic.startswith(start):
                raise CdrecError(f"{self.path} is {what}.")
        self.compression = next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)
        return next((kind for start, kind in _KINDS.items() if magic.startswith(start)), "text")

    def _magic(self) -> bytes:
        with self.open() as file:
            return file.read(16)

    @property
    def is_zipped(self) -> bool:
        return self._member is not None

    @property
    def sheet(self) -> str | None:
        return None if self._member else self.part

    def parts(self) -> list[Path]:
        """A folder's files, without the markers and checksums that Spark adds."""
        files = sorted(file for file in self.path.rglob("*") if file.is_file())
        return [file for file in files if not any(name[0] in "._" for name in file.relative_to(self.path).parts)]

    def sha256(self) -> str:
        if self.kind == "folder":
            return digest({file.relative_to(self.path).as_posix(): file_digest(file) for file in self.parts()}, 64)
        return digest([file_digest(self.on_disk), self.part], 64) if self.part else file_digest(self.on_disk)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's bytes, out of their zip archive but not decompressed."""
        if self._member is None:
            with self.on_disk.open("rb") as file:
                yield file
        else:
            with self._explained("zip"), ZipFile(self.on_disk) as archive, archive.open(self._member) as member:
                yield member

    @contextmanager
    def stream(self) -> Iterator[pa.NativeFile]:
        """The unpacked bytes."""
        with self._explained(self.compression), ExitStack() as stack:
            packed = stack.enter_context(self.open() if self._member else pa.OSFile(str(self.on_disk)))
            if opener := _OPENERS.get(self.compression):
                stream = pa.PythonFile(stack.enter_context(opener(packed)), "r")
            else:
                stream = pa.input_stream(packed, compression=self.compression)
            unpacked = 0
            most_packed = self.on_disk.stat().st_size

            def counted(block: pa.Buffer) -> pa.Buffer:
                nonlocal unpacked
                unpacked += block.size
                require_sane_size(self.path, min(packed.tell(), most_packed), unpacked)
                return block

            yield pa.TransformInputStream(stream, counted) if self.compression else stream

    @contextmanager
    def _explained(self, packing: str | None) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            around = error.object[max(0, error.start - 20) : error.end + 20].decode(error.encoding, "backslashreplace")
            raise CdrecError(
                f"{self.path} is not {self.encoding} text, as in {around!r}. {ENCODING_ADVICE}."
            ) from error
        except NotImplementedError as error:
            raise CdrecError(f"{self.path}: {error}. Unpack it first.") from error
        except _DAMAGED as error:
            if packing is None:
                raise
            raise CdrecError(
                f"{self.path}: the {packing} data is cut off or damaged, as after an interrupted download "
                f"({error}). Download it again."
            ) from error

    @cached_property
    def _start(self) -> bytes:
        if self.kind != "text":
            raise CdrecError(f"{self.path} is not a text file.")
        with self.stream() as stream:
            return stream.read(CHUNK_BYTES)

    @cached_property
    def encoding(self) -> str:
        name = self._given_encoding or chardet.detect(
            self._start, max_bytes=CHUNK_BYTES, include_encodings=_ENCODINGS, compat_names=False
        ).get("encoding")
        if name is None:
            raise CdrecError(f"{self.path} is neither text, nor Parquet, Feather or xlsx.")
        return "utf-8" if name == "ascii" else name

    @cached_property
    def head(self) -> str:
        """The first lines, from which the format is recognised."""
        if self._start[257:262] == b"ustar":
            raise CdrecError(f"{self.path} is a tar archive. Unpack it first.")
        text = self._start[:_HEAD_BYTES].decode(self.encoding, "replace").removeprefix("\ufeff")
        if len(self._start) > _HEAD_BYTES or len(self._start) == CHUNK_BYTES:
            text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text
        if "\0" in text:
            raise CdrecError(
                f"{self.path} holds NUL bytes, so it is damaged or not {self.encoding}. {ENCODING_ADVICE}."
            )
        if not text.strip():
            raise NoRowsError(f"{self.path} is empty.")
        if text.lstrip().lower().startswith(("<!doctype", "<html", "<head", "<body", "<!--", "<?xml")):
            raise CdrecError(f"{self.path} is an HTML page, not data: a download probably saved an error page.")
        return text

    def text_lines(self) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """Batches of line numbers and trimmed lines, without blank lines and comments."""
        line_end = "\n" if "\n" in self.head else r"\r\n?|\n"
        for chunk in self.chunks():
            with self._explained(None):
                text = pa.array([chunk.data.decode()])
            split = pc.split_pattern if line_end == "\n" else pc.split_pattern_regex
            lines = pc.utf8_trim_whitespace(split(text, line_end).flatten())
            filled = np.flatnonzero(~np.asarray(pc.match_substring_regex(lines, r"^(#|\x1a?$)")))
            yield chunk.first_line + filled, lines.take(filled)

    def chunks(self) -> Iterator[Chunk]:
        """The text in chunks of whole lines. The next is made while the caller parses this one."""
        with closing(self._chunks()) as chunks, ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, chunks, None)
            while chunk := ahead.result():
                ahead = reader.submit(next, chunks, None)
                yield chunk

    def _chunks(self) -> Generator[Chunk]:
        with self.stream() as unpacked:
            stream = pa.transcoding_input_stream(unpacked, self.encoding, "utf-8")
            block = stream.read(CHUNK_BYTES).removeprefix(b"\xef\xbb\xbf")
            rest = b""
            line = 1
            while block or rest:
                data = rest + (block or b"\n")
                ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
                if (ends[0] if len(ends) else len(data)) > MAX_LINE_BYTES:
                    raise CdrecError(f"{self.path}, line {line}: longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
                cut = ends[-1] + 1 if len(ends) else 0
                if cut:
                    yield Chunk(data[:cut], ends, line)
                block = stream.read(CHUNK_BYTES)
                rest = data[cut:]
                line = line + len(ends)
