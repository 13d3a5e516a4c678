"""The steps from raw events to a dataset."""

import re
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pandas as pd

from cdrec import __version__
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import Provenance
from cdrec.data.prepare import filters
from cdrec.data.prepare.catalogue import build_catalogue
from cdrec.data.prepare.inputs import Inputs, read_inputs
from cdrec.data.prepare.ordering import order_events
from cdrec.data.protocols.base import protocol_of
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import SPLIT_NAMES, Split
from cdrec.errors import CdrecError


def choose_split(rows: Rows) -> None:
    """Settle `auto`: temporal, unless the target's times say nothing or its test rows are given."""
    if rows.settings.split == "auto":
        times = rows.frames["target"]["time"]
        by_time = times.min() < times.max() and Split.TEST not in rows.column("target", "split")
        rows.settings = replace(rows.settings, split="temporal" if by_time else "random")


def select_rows_of_split(rows: Rows) -> None:
    protocol_of(rows.settings).select_rows(rows)


def assign_splits(rows: Rows) -> None:
    protocol_of(rows.settings).assign(rows)


STEPS: list[Callable[[Rows], None]] = [
    partial(filters.require_shared_users, when="in the input"),
    choose_split,
    filters.remove_cross_listed,
    filters.remove_low_ratings,
    filters.remove_duplicates,
    filters.mark_reviews,
    filters.remove_review_copies,
    filters.remove_sparse,
    select_rows_of_split,
    partial(filters.require_shared_users, when="after filtering"),
    filters.require_given_test_rows,
    Rows.drop_unused_ids,
    order_events,
    assign_splits,
]


def prepare(inputs: Inputs, settings: PrepareSettings | None = None, name: str | None = None) -> Dataset:
    rows = read_inputs(inputs, settings or PrepareSettings())
    for step in STEPS:
        step(rows)
    return assemble(rows, inputs, name or " to ".join(_short_name(inputs, domain) for domain in DOMAINS))


def assemble(rows: Rows, inputs: Inputs, name: str) -> Dataset:
    """Add the catalogue to rows that are ordered and split."""
    events = {domain: _event_table(domain, rows.frames.pop(domain), rows.settings) for domain in DOMAINS}
    items, links, item_files = build_catalogue(rows.item_ids, rows.cross_listing["item_ids"], inputs)
    reading = inputs.reading
    provenance: Provenance = {
        "cdrec": __version__,
        "inputs": rows.files + item_files,
        "rows_read": rows.rows_read,
        "cross_listing": rows.cross_listing,
        "settings": asdict(rows.settings),
        "reading": {
            "columns": dict(reading.columns),
            "date_format": reading.date_format,
            "skip_broken": reading.skip_broken,
            "encoding": reading.encoding,
            "goal": list(reading.goal),
            "source_domain": inputs.source_domain,
            "target_domain": inputs.target_domain,
        },
        "steps": rows.steps,
    }
    sources = {_short_name(inputs, "source"): len(items["source"])}
    return Dataset(name, pd.DataFrame({"id": rows.user_ids}), items, events, links, sources, provenance)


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
    source = getattr(inputs, domain)
    label = inputs.label(domain)
    if label or isinstance(source, pd.DataFrame):
        return label or domain
    path = Path(source).resolve()
    stem = re.sub(r"^(reviews|ratings)_|(_5)?\..*", "", path.name)
    return path.parent.name if stem in ("", "train") else stem
