"""Download raw files. A file gets its final name only once it is known to be whole."""

import logging
import re
import time
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import requests
import urllib3
from filelock import FileLock

from cdrec.data.pairs import Pair
from cdrec.data.readers.files import CHUNK_BYTES, RawFile
from cdrec.errors import CdrecError
from cdrec.progress import progress

logger = logging.getLogger(__name__)

RETRY_WAITS = (1, 2, 5, 10, 30)  # seconds; an attempt that gets further than any before starts them afresh
_TIMEOUT = 60
_READ_BYTES = 1 << 16
_FEWEST_LINES = 5
_WORTH_RETRYING = {408, 425, 429, 500, 502, 503, 504}


class _InterruptedError(Exception):
    pass


def download_pair(pair: Pair, folder: Path, base_url: str | None = None, metadata: bool = True) -> None:
    """Download the pair's files from `base_url`, or else each from the first of the pair's hosts that has it."""
    hosts = [base_url] if base_url else [pair.base_url, *pair.mirrors]
    if not all(isinstance(host, str) and host.lower().startswith(("http://", "https://")) for host in hosts):
        raise CdrecError("Downloading needs an http or https address: base_url in the definition, or --base-url.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in pair.files(metadata):
        _download_from_any([f"{str(host).rstrip('/')}/{quote(name)}" for host in hosts], folder / name)


def _download_from_any(urls: list[str], path: Path) -> None:
    failures: list[str] = []
    for url in urls:
        if failures:
            logger.warning(f"{failures[-1]} Trying {url}")
        try:
            return download(url, path)
        except CdrecError as error:
            failures.append(str(error))
    raise CdrecError("\n".join(failures))


def download(url: str, path: Path) -> None:
    partial, version = (path.with_name(f"{path.name}.{suffix}") for suffix in ("part", "version"))
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            logger.info(f"Already have {path}")
            return
        complete_by_length = _fetch_with_retries(url, partial, version)
        try:
            _verify(partial, complete_by_length)
        except CdrecError as error:
            partial.unlink()
            raise CdrecError(f"{url} did not give a usable file: {error}") from error
        finally:
            version.unlink(missing_ok=True)
        partial.rename(path)
        logger.info(f"Downloaded {path}")


def _fetch_with_retries(url: str, partial: Path, version: Path) -> bool:
    waits = iter(RETRY_WAITS)
    furthest = 0
    while True:
        try:
            return _fetch(url, partial, version)
        except (_InterruptedError, requests.RequestException, urllib3.exceptions.HTTPError) as error:
            if (size := _size(partial)) > furthest:
                waits = iter(RETRY_WAITS)
                furthest = size
            cause = error if isinstance(error, _InterruptedError) else f"the connection failed ({type(error).__name__})"
            if (wait := next(waits, None)) is None:
                raise CdrecError(f"Cannot download {url}: {cause}. The same command resumes it.") from error
            logger.info(f"{url}: {cause}. Trying again in {wait} s.")
            time.sleep(wait)


def _fetch(url: str, partial: Path, version: Path) -> bool:
    """Append the rest of the file, and say whether the server's framing proves that it is complete."""
    # Without the version that the first part came from, a changed file would be spliced onto it.
    start = _size(partial) if _size(version) else 0
    headers = {"Accept-Encoding": "identity"} | (
        {"Range": f"bytes={start}-", "If-Range": version.read_text()} if start else {}
    )
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        status = response.status_code
        if status in _WORTH_RETRYING:
            raise _InterruptedError(f"the server answered {status}")
        if status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            raise CdrecError(f"Cannot download {url}: the server answered {status} {response.reason}.")
        total: int | None
        if status == HTTPStatus.OK:
            start = 0
            total = response.raw.length_remaining
            partial.write_bytes(b"")
            version.write_text(_version_of(response))
        elif (
            (span := re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", "")))
            and start
            and _version_of(response) in ("", version.read_text())
        ):
            total = int(span[1])
        else:
            version.unlink(missing_ok=True)
            raise _InterruptedError("the server could not resume the file")
        with partial.open("ab") as file, progress(partial.stem, total) as show:
            for block in response.raw.stream(_READ_BYTES, decode_content=False):
                file.write(block)
                show(file.tell(), f"{file.tell() / 1e6:,.1f} MB")
        if total is not None and _size(partial) != total:
            raise _InterruptedError(f"the server sent {_size(partial):,} of {total:,} bytes")
        return total is not None or response.raw.chunked


def _version_of(response: requests.Response) -> str:
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified", "")  # a weak tag cannot resume


def _verify(partial: Path, complete_by_length: bool) -> None:
    file = RawFile(partial)
    if not (complete_by_length or file.compression):
        raise CdrecError(
            "the server did not say how long the file is, so a cut-off copy cannot be told from a whole one."
        )
    if file.kind != "text":
        return
    lines = file.head.strip().count("\n") + 1  # reading the head refuses HTML
    if not file.compression and (partial.name.endswith(".gz.part") or lines < _FEWEST_LINES):
        raise CdrecError(f"the server sent a message in place of data: {file.head.strip()[:80]!r}")
    if file.compression:
        with file.stream() as stream:
            while stream.read(CHUNK_BYTES):
                pass


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
