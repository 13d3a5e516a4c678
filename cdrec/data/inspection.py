"""Say what one raw file is."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from cdrec.data.readers.c2dsr import FORMAT, Released, is_released_folder, read_released
from cdrec.data.readers.columns import MissingColumnError
from cdrec.data.readers.events import ReadSettings, read_logs
from cdrec.data.readers.item_tables import Descriptions, read_item_table
from cdrec.data.readers.parsing import Events
from cdrec.data.readers.positives import EVERY_KIND, SIGNS, keep_positives
from cdrec.data.readers.products import Products, is_metadata, read_links, read_metadata
from cdrec.data.readers.times import time_range
from cdrec.errors import CdrecError


def inspect_file(path: Path, settings: ReadSettings) -> dict[str, Any]:
    """What a file is and holds. A table is taken for events, or else for links, or else for items."""
    if is_released_folder(path):
        return _describe_released(read_released(path))
    if not settings.columns and is_metadata(path, settings.encoding):
        return _describe_products(read_metadata(path, None, settings.skip_broken, settings.encoding))
    required = ("domain",) * ("domain" in settings.columns)
    try:
        (events,) = read_logs([(path, required)], settings, ("time", "rating", *SIGNS), with_ratings=False)
    except MissingColumnError as no_events:
        if not settings.columns:
            with suppress(MissingColumnError):
                return _describe_products(read_links(path, settings.skip_broken, settings.encoding))
            with suppress(MissingColumnError):
                items = read_item_table(path, settings.encoding, settings.skip_broken)
                if items.rows["item"].is_unique and "title" in items.rows:  # a log can have descriptions too
                    return _describe_items(items)
        raise no_events from None
    return _describe_events(events, settings, str(path))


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


def _describe_items(items: Descriptions) -> dict[str, Any]:
    counts = {"rows": len(items.rows), "users": 0, "items": len(items.rows), "duplicates": 0, "links": 0}
    columns = {use: name for name, use in items.uses.items() if use in ("item", "title")}
    return {"format": "titles"} | counts | {"skipped": items.skipped, "columns": columns, "uses": items.uses}


def _describe_events(events: Events, settings: ReadSettings, origin: str) -> dict[str, Any]:
    """Counts of a log's positives: of every kind of event, unless a goal is given."""
    if set(settings.goal) - {EVERY_KIND} and "event" not in events.rows:
        raise CdrecError(f"--goal needs a column of event kinds, and {origin} has none. Name it with --event-column.")
    positives = keep_positives(events.rows, events.columns, settings.goal or [EVERY_KIND], origin)
    rows = positives.rows
    return {
        "format": events.format,
        "encoding": events.encoding,
        "columns": events.columns,
        "rows": len(rows),
        "users": rows["user"].nunique(),
        "items": rows["item"].nunique(),
        "duplicates": int(rows.duplicated(["user", "item"]).sum()),
        "links": 0,
        "skipped": events.skipped,
        "left_out": ({"broken lines": events.skipped} if events.skipped else {}) | positives.left_out,
        "kinds": positives.kinds,
        "first_user": rows["user"].iloc[0],
        "first_item": rows["item"].iloc[0],
    } | time_range(rows.get("time"))
