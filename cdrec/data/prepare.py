"""Raw files to a two-domain dataset."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from cdrec import __version__
from cdrec.data import filters
from cdrec.data.catalogue import add_titles, build_catalogue
from cdrec.data.dataset import SPLIT_NAMES, Dataset, Split
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.inputs import Inputs, identify, read_inputs
from cdrec.data.readers.products import is_metadata
from cdrec.data.readers.tables import origin_of
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.data.splits import assign_splits, chosen_split, cut_windows, order_events
from cdrec.errors import CdrecError


def prepare(inputs: Inputs, settings: PrepareSettings | None = None, name: str | None = None) -> Dataset:
    settings = settings or PrepareSettings()
    rows, event_files = read_inputs(inputs, settings)
    rows_read = {
        domain: sum(file["rows"] + file["skipped"] for file in event_files if file["role"].startswith(domain))
        for domain in DOMAINS
    }

    filters.require_shared_users(rows, "in the input")
    settings = chosen_split(rows, settings)
    cross_listing = filters.remove_cross_listed(rows, settings)
    if settings.min_rating is not None:
        filters.remove_low_ratings(rows, settings.min_rating)
    filters.remove_duplicates(rows)
    filters.mark_reviews(rows)
    if not settings.keep_review_copies:
        filters.remove_review_copies(rows, across_domains=not settings.keep_cross_listed)
    filters.remove_sparse(rows, settings)
    if settings.split == "windows":
        cut_windows(rows, settings)
    filters.require_shared_users(rows, "after filtering")
    for domain, given in zip(DOMAINS, (inputs.source_test, inputs.target_test), strict=True):
        if given is not None and Split.TEST not in rows.column(domain, "split"):
            raise CdrecError(f"The filters removed every row of {origin_of(given)}.")

    rows.drop_unused_ids()
    order_events(rows, settings.ties)
    assign_splits(rows, settings)
    account = {"inputs": event_files, "rows_read": rows_read, "cross_listing": cross_listing}
    name = name or " to ".join(_short_name(inputs, domain) for domain in DOMAINS)
    return assemble(rows, inputs, settings, account, name)


def assemble(rows: Rows, inputs: Inputs, settings: PrepareSettings, account: dict[str, Any], name: str) -> Dataset:
    """Add the catalogue to rows that are ordered and split. `account` says what was read."""
    meta = [Path(path) for path in inputs.meta if is_metadata(path, inputs.reading.encoding)]
    item_files = [identify("meta", path) for path in meta] + [identify("links", links) for links in inputs.links]
    events = {domain: _event_table(domain, rows.frames.pop(domain), settings) for domain in DOMAINS}
    items, links, found = build_catalogue(
        rows.item_ids, account["cross_listing"]["item_ids"], meta, inputs.links, inputs.reading
    )
    tables = [table for table in inputs.meta if isinstance(table, pd.DataFrame) or Path(table) not in meta]
    for role, sources in (("meta", tables), ("titles", inputs.titles)):
        for source in sources:
            item_files.append(identify(role, source))
            found.append(
                add_titles(items, account["cross_listing"]["item_ids"], source, inputs.reading, role == "meta")
            )
    provenance = account | {
        "cdrec": __version__,
        "inputs": account["inputs"] + [file | counts for file, counts in zip(item_files, found, strict=True)],
        "settings": asdict(settings),
        "reading": asdict(inputs.reading)
        | {"source_domain": inputs.source_domain, "target_domain": inputs.target_domain},
        "steps": rows.steps,
    }
    return Dataset(name, pd.DataFrame({"id": rows.user_ids}), items, events, links, provenance)


def _event_table(domain: Domain, frame: pd.DataFrame, settings: PrepareSettings) -> pd.DataFrame:
    for split in (Split.TRAIN, Split.VALID, Split.TEST) if domain == "target" else (Split.TRAIN,):
        if not (frame["split"] == split).any():
            raise CdrecError(
                f"The {settings.split} split leaves the {domain} no {SPLIT_NAMES[split]} rows out of {len(frame):,}. "
                "Use more data, weaker filters or another --split."
            )
    frame["split"] = pd.Categorical.from_codes(frame["split"], SPLIT_NAMES)
    return frame.filter(["user", "item", "split", "order", "time", "review", "sequence"])


def _short_name(inputs: Inputs, domain: Domain) -> str:
    source, label = getattr(inputs, domain), inputs.label(domain)
    if label or isinstance(source, pd.DataFrame):
        return label or domain
    path = Path(source).resolve()
    stem = re.sub(r"^(reviews|ratings)_|(_5)?\..*", "", path.name)
    return path.parent.name if stem in ("", "train") else stem
