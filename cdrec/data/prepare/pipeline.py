"""The steps from raw events to a dataset."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pandas as pd

from cdrec import __version__
from cdrec.data.content.columns import is_described
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import Provenance
from cdrec.data.prepare import filters, matching
from cdrec.data.prepare.catalogue import build_catalogue
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.ordering import order_events
from cdrec.data.prepare.reading import read_inputs
from cdrec.data.protocols.base import protocol_of
from cdrec.data.protocols.cold_user import has_cold_cases
from cdrec.data.readers.segments import read_segments
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import SPLIT_NAMES, Split
from cdrec.errors import CdrecError

_NAMED_SOURCES = 3


def choose_split(rows: Rows) -> None:
    """Settle `auto`: temporal, unless the target's times say nothing or its cases are given.

    Given cases of users without other target rows are a cold-user split, which validation and fusion then imitate.
    """
    target = rows.frames["target"]
    is_given = target["split"] != Split.TRAIN
    split = rows.settings.split
    if split == "auto":
        split = "temporal" if target["time"].min() < target["time"].max() and not is_given.any() else "random"
    if split == "random" and rows.sources and not rows.settings.split_source and has_cold_cases(rows):
        split = "cold-user"
    rows.settings = replace(rows.settings, split=split)


def select_rows_of_split(rows: Rows) -> None:
    protocol_of(rows.settings).select_rows(rows)


def assign_splits(rows: Rows) -> None:
    protocol_of(rows.settings).assign(rows)


STEPS: list[Callable[[Rows], None]] = [
    matching.require_source,
    matching.match_products,
    partial(matching.require_connection, when="in the input"),
    choose_split,
    filters.remove_cross_listed,
    filters.remove_low_ratings,
    filters.count_repeats,
    filters.remove_duplicates,
    filters.mark_reviews,
    filters.remove_review_copies,
    filters.remove_sparse,
    select_rows_of_split,
    partial(matching.require_connection, when="after filtering"),
    filters.require_given_cases,
    Rows.drop_unused_ids,
    order_events,
    assign_splits,
]


def prepare(inputs: Inputs, settings: PrepareSettings | None = None, name: str | None = None) -> Dataset:
    rows = read_inputs(inputs, settings or PrepareSettings())
    for step in STEPS:
        step(rows)
    sources = ", ".join(rows.sources) if len(rows.sources) <= _NAMED_SOURCES else f"{len(rows.sources)} sources"
    return assemble(rows, inputs, name or " to ".join(filter(None, [sources, inputs.target_name])))


def assemble(rows: Rows, inputs: Inputs, name: str) -> Dataset:
    """Add the catalogue to rows that are ordered and split."""
    for domain in DOMAINS:
        _require_each_split(domain, rows.frames[domain], rows.settings)
    items, links, item_files = build_catalogue(rows, inputs)
    matching.require_content(rows, {domain: is_described(table) for domain, table in items.items()})
    events = {domain: event_table(rows.frames.pop(domain)) for domain in DOMAINS}
    reading = inputs.reading
    provenance: Provenance = {
        "cdrec": __version__,
        "inputs": rows.files + item_files,
        "rows_read": rows.rows_read,
        "source_facts": {
            name: {"item_ids": source.item_ids, "joined": source.joined, "is_kind": source.is_kind}
            for name, source in rows.sources.items()
        },
        "cross_listing": rows.cross_listing,
        "repeats": rows.repeats,
        "settings": asdict(rows.settings),
        "reading": {
            "columns": dict(reading.columns),
            "date_format": reading.date_format,
            "skip_broken": reading.skip_broken,
            "encoding": reading.encoding,
            "goal": list(reading.goal),
            "target_domain": inputs.target_domain,
        },
        "steps": rows.steps,
    }
    if inputs.encoder:
        provenance["reading"]["encoder"] = (
            Path(inputs.encoder).name if Path(inputs.encoder).is_dir() else inputs.encoder
        )
    sources = {name: source.n_items for name, source in rows.sources.items()}
    segments = None if inputs.segments is None else read_segments(inputs.segments, rows.user_ids, reading.encoding)
    users = pd.DataFrame({"id": rows.user_ids})
    return Dataset(name, users, items, events, links, sources, provenance, segments=segments)


def _require_each_split(domain: Domain, frame: pd.DataFrame, settings: PrepareSettings) -> None:
    for split in (Split.TRAIN, Split.VALID, Split.TEST) if domain == "target" else (Split.TRAIN,):
        if len(frame) and not (frame["split"] == split).any():
            raise CdrecError(
                f"The {settings.split} split leaves the {domain} no {SPLIT_NAMES[split]} rows out of {len(frame):,}. "
                "Use more data, weaker filters or another --split."
            )


def event_table(frame: pd.DataFrame) -> pd.DataFrame:
    frame["split"] = pd.Categorical.from_codes(frame["split"], SPLIT_NAMES)
    return frame.filter(["user", "item", "split", "order", "time", "review", "sequence"])
