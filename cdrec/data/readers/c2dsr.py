"""The folders released with C2DSR: two item lists, and files with a sequence on each line."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.data.history import DOMAINS, Domain
from cdrec.data.readers.files import RawFile
from cdrec.errors import CdrecError

FORMAT = "c2dsr"
ITEM_LISTS: dict[Domain, str] = {"source": "Alist.txt", "target": "Blist.txt"}
PARTS = {"train": "traindata_new.txt", "valid": "validdata_new.txt", "test": "testdata_new.txt"}
_EVENT = r"\d{1,9}\|-?\d{1,18}(\|[^\t]*)?"
_SEQUENCE = rf"^[^\t]+\t[^\t]+(\t{_EVENT})+$"


@dataclass(frozen=True)
class Released:
    item_ids: dict[Domain, pd.Index]
    parts: dict[str, pd.DataFrame]  # user, line, item and time in the file's order; target items follow the source's

    def targets_in(self, part: str) -> dict[Domain, int]:
        """How many lines end in each domain, with equal times in the file's order."""
        last = self.parts[part].sort_values("time", kind="stable").groupby("line")["item"].last()
        in_source = int((last < len(self.item_ids["source"])).sum())
        return {"source": in_source, "target": len(last) - in_source}


def is_released_folder(path: Path) -> bool:
    return any((path / name).is_file() for name in (*ITEM_LISTS.values(), *PARTS.values()))


def read_released(folder: Path) -> Released:
    """Read a folder's item lists, and those of its sequence files that are there."""
    if missing := [name for name in (*ITEM_LISTS.values(), PARTS["test"]) if not (folder / name).is_file()]:
        raise CdrecError(f"{folder} is not a folder in C2DSR's layout: it lacks {', '.join(missing)}.")
    item_ids = {domain: _read_items(folder / ITEM_LISTS[domain]) for domain in DOMAINS}
    n_items = sum(map(len, item_ids.values()))
    parts = {part: _read_sequences(folder / name, n_items) for part, name in PARTS.items() if (folder / name).exists()}
    return Released(item_ids, parts)


def _fields(path: Path, pattern: str, form: str) -> pa.ListArray:
    pieces = []
    for numbers, lines in RawFile(path).text_lines():
        if len(odd := np.flatnonzero(~np.asarray(pc.match_substring_regex(lines, pattern)))):
            raise CdrecError(f"{path}, line {numbers[odd[0]]}: not of the form {form}, separated by tabs.")
        pieces.append(pc.split_pattern(lines, "\t"))
    return pa.concat_arrays(pieces)


def _read_items(path: Path) -> pd.Index:
    fields = _fields(path, r"^[^\t]*\t[^\t]+\t\d{1,9}$", "number, id, index")
    ids = pd.Index(pc.list_element(fields, 1), dtype="str")
    index = pc.list_element(fields, 2).cast(pa.int64())
    if not ids.is_unique or not np.array_equal(np.sort(index), np.arange(len(ids))):
        raise CdrecError(f"{path} must list each item once, with the indices 0 to {len(ids) - 1}.")
    return ids[np.argsort(index)]


def _read_sequences(path: Path, n_items: int) -> pd.DataFrame:
    fields = _fields(path, _SEQUENCE, "user, sequence, item|seconds|..., item|seconds|...")
    events = pc.list_slice(fields, 2)
    line = pc.list_parent_indices(events)
    values = pc.split_pattern(events.flatten(), "|", max_splits=2)
    item, time = (pc.list_element(values, place).cast(pa.int64()).to_numpy() for place in (0, 1))
    if item.max(initial=0) >= n_items:
        raise CdrecError(f"{path} has item {item.max()}, and the item lists hold {n_items:,}. Are they of one pair?")
    user = pd.Categorical(pd.array(pc.list_element(fields, 0), dtype="str")).take(line.to_numpy())
    return pd.DataFrame({"user": user, "line": line.to_numpy(), "item": item, "time": time.astype(float)})
