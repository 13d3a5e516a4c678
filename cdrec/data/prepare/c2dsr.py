"""A folder in C2DSR's layout to a dataset. Its sequences and its split are kept as they are."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.prepare import filters, matching
from cdrec.data.prepare.inputs import Inputs, Sources, identify
from cdrec.data.prepare.ordering import order_events
from cdrec.data.prepare.pipeline import assemble, assign_splits
from cdrec.data.readers.c2dsr import FORMAT, ITEM_LISTS, PARTS, Released, read_released
from cdrec.data.readers.tables import Input
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import Split
from cdrec.errors import CdrecError

_SPLITS = {"train": Split.TRAIN, "valid": Split.VALID_INPUT, "test": Split.TEST_INPUT}
_APPLICABLE = {"split", "ties", "seed", "item_ids", "keep_cross_listed", "remove_cross_listed"}


def prepare_released(
    folder: Path,
    settings: PrepareSettings | None = None,
    name: str | None = None,
    meta: Sources = (),
    links: Sequence[Input] = (),
    segments: Input | None = None,
) -> Dataset:
    """A dataset from a folder released with C2DSR, whose first item list is the source."""
    settings = settings or PrepareSettings()
    defaults = asdict(PrepareSettings())
    changed = {key for key, value in asdict(settings).items() if value != defaults[key]}
    if others := changed - _APPLICABLE | ({"split"} & changed if settings.split != "windows" else set()):
        raise CdrecError(f"{folder} is filtered and split already, so {', '.join(sorted(others))} cannot be chosen.")
    settings = replace(settings, split="windows")
    released = read_released(folder)
    if missing := [PARTS[part] for part in PARTS if part not in released.parts]:
        raise CdrecError(f"{folder} lacks {' and '.join(missing)}. `cdrec inspect` counts what it does hold.")
    parts = _parts(released, folder)
    rows = Rows.of({folder.resolve().name: parts["source"]}, parts["target"], settings, keep_unused_items=True)
    rows.rows_read = {domain: len(rows.frames[domain]) for domain in DOMAINS}
    for step in (
        matching.match_products,
        filters.remove_cross_listed,
        filters.mark_reviews,
        order_events,
        assign_splits,
        _remove_later_training_rows,
        filters.remove_duplicates,
    ):
        step(rows)
    sizes = {ITEM_LISTS[domain]: len(released.item_ids[domain]) for domain in DOMAINS}
    sizes |= {PARTS[part]: len(events) for part, events in released.parts.items()}
    rows.files = [
        {**identify("both", folder / file), "format": FORMAT, "rows": size, "skipped": 0}
        for file, size in sizes.items()
    ]
    return assemble(
        rows, Inputs(None, folder, meta=meta, links=links, segments=segments), name or folder.resolve().name
    )


def _remove_later_training_rows(rows: Rows) -> None:
    user, time, split = (rows.both(name) for name in ("user", "time", "split"))
    horizon = np.full(len(rows.user_ids), np.inf)
    is_case = np.isin(split, [Split.VALID, Split.TEST])
    horizon[user[is_case]] = time[is_case]
    rows.remove("training rows after their user's held-out event", rows.by_domain(time > horizon[user]))


def _parts(released: Released, folder: Path) -> dict[Domain, dict[Split, pd.DataFrame]]:
    held_out = pd.concat(
        [released.parts[part].drop_duplicates("line")["user"].astype("str") for part in ("valid", "test")]
    )
    if held_out.duplicated().any():
        raise CdrecError(
            f"{folder}: user {held_out[held_out.duplicated()].iloc[0]} has several held-out sequences, as in the older "
            "files of pi-Net and MIFN, which leak. C2DSR's own have one for each user."
        )
    parts: dict[Domain, dict[Split, pd.DataFrame]] = {domain: {} for domain in DOMAINS}
    n_source = len(released.item_ids["source"])
    earlier = 0
    for part, events in released.parts.items():
        # Held-out sequences get the highest numbers, which makes each its user's latest.
        by_start = events.groupby("line")["time"].min().rank(method="first").to_numpy(np.int32) - 1
        events = events.assign(sequence=earlier + by_start[events["line"]], place=np.arange(len(events)))
        earlier += len(by_start)
        for domain, first in zip(DOMAINS, (0, n_source), strict=True):
            own = events[(events["item"] >= n_source) == bool(first)]
            items = pd.Categorical.from_codes(own["item"] - first, released.item_ids[domain])
            parts[domain][_SPLITS[part]] = own.drop(columns="line").assign(item=items)
    return parts
