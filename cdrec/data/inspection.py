"""Say what one raw file is."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdrec.data.readers.c2dsr import FORMAT, Released, is_released_folder, read_released
from cdrec.data.readers.columns import MissingColumnError
from cdrec.data.readers.events import Events, ReadSettings, read_events
from cdrec.data.readers.products import Products, is_metadata, read_links, read_metadata


def inspect_file(path: Path, settings: ReadSettings) -> dict[str, Any]:
    if is_released_folder(path):
        return _describe_released(read_released(path))
    if not settings.columns and is_metadata(path):
        return _describe_products(read_metadata(path, None, settings.skip_broken))
    try:
        return _describe_events(read_events(path, settings, optional=("time",)))
    except MissingColumnError as no_events:
        try:
            return _describe_products(read_links(path, settings.skip_broken))
        except MissingColumnError:
            raise no_events from None


def _describe_released(released: Released) -> dict[str, Any]:
    events = pd.concat(released.parts.values())
    facts = {
        "format": FORMAT,
        "rows": len(events),
        "users": events["user"].nunique(),
        "items": sum(map(len, released.item_ids.values())),
        "duplicates": int(events.duplicated(["user", "item"]).sum()),
        "links": 0,
    }
    facts |= {f"{domain}_items": len(ids) for domain, ids in released.item_ids.items()}
    return facts | {
        f"{part}_sequences_ending_in_{domain}": count
        for part in released.parts
        for domain, count in released.targets_in(part).items()
    }


def _describe_products(products: Products) -> dict[str, Any]:
    counts = {"rows": products.rows, "users": 0, "items": len(products.details), "duplicates": 0}
    return {"format": products.format} | counts | {"links": len(products.links), "skipped": products.skipped}


def _describe_events(events: Events) -> dict[str, Any]:
    rows = events.rows
    has_times = "time" in rows and rows["time"].notna().any()
    return {
        "format": events.format,
        "rows": len(rows),
        "users": rows["user"].nunique(),
        "items": rows["item"].nunique(),
        "duplicates": int(rows.duplicated(["user", "item"]).sum()),
        "links": 0,
        "skipped": events.skipped,
        "first_user": rows["user"].iloc[0],
        "first_item": rows["item"].iloc[0],
        "earliest": _moment(rows["time"].min()) if has_times else None,
        "latest": _moment(rows["time"].max()) if has_times else None,
    }


def _moment(seconds: float) -> str:
    return f"{np.datetime64(int(seconds), 's')}Z"
