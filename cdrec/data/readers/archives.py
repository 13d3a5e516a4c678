"""Zip archives, and the limit on what any packed file may unpack to."""

import re
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from cdrec.errors import CdrecError

# Real logs unpack to between 3 and 50 times their size.
ALWAYS_ALLOWED_BYTES = 128 << 20
MOST_EXPANSION = 250
_NO_DATA = re.compile(r"(^|/)(__MACOSX/|\.|_SUCCESS|readme|licen[cs]e)|/$", re.IGNORECASE)


def require_sane_size(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > ALWAYS_ALLOWED_BYTES + MOST_EXPANSION * packed:
        raise CdrecError(
            f"{path} unpacks to more than the limit of {ALWAYS_ALLOWED_BYTES >> 20} MiB plus {MOST_EXPANSION} times "
            "its packed size. If it is real data, unpack it first."
        )


def is_workbook(archive: ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def choose_member(archive: ZipFile, path: Path, wanted: str | None) -> ZipInfo:
    """The file of this name, with or without its folders, or else the only one that may hold data."""
    members = [member for member in archive.infolist() if not _NO_DATA.search(member.filename)]
    names = [member.filename for member in members]
    if "content.xml" in names and "mimetype" in names:
        raise CdrecError(f"{path} is an OpenDocument file. Save it as xlsx or CSV.")
    if not members:
        raise CdrecError(f"{path} is a zip archive without data.")
    chosen = [each for each in members if wanted in (None, each.filename)] or [
        each for each in members if each.filename.endswith(f"/{wanted}")
    ]
    if len(chosen) != 1:
        raise CdrecError(f"{path} holds {', '.join(names[:20])}. Name one of them, as in {path / names[0]}.")
    if chosen[0].flag_bits & 1:
        raise CdrecError(f"{path} is encrypted. Unpack it first.")
    require_sane_size(path, chosen[0].compress_size, chosen[0].file_size)
    return chosen[0]
