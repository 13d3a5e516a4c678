"""Raw files to a two-domain dataset."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cdrec import __version__
from cdrec.data import filters
from cdrec.data.catalogue import add_titles, build_catalogue
from cdrec.data.dataset import SPLIT_NAMES, Dataset, Split
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.readers.events import Events, ReadSettings, read_events
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.tables import Input, origin_of
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.data.splits import assign_splits, chosen_split, cut_windows, order_events
from cdrec.errors import CdrecError
from cdrec.storage import file_digest


@dataclass(frozen=True, eq=False)
class Inputs:
    """Paths or data frames. With `source_domain` or `target_domain`, only rows of that domain are taken."""

    source: Input
    target: Input
    source_test: Input | None = None
    target_test: Input | None = None
    source_domain: str | None = None
    target_domain: str | None = None
    meta: Sequence[Path | str] = ()
    links: Sequence[Input] = ()
    reading: ReadSettings = field(default_factory=ReadSettings)
    titles: Sequence[Input] = ()

    def __post_init__(self) -> None:
        """Accept one file or frame in place of a list, and a number as a domain's value."""
        for name in ("source", "target", "source_test", "target_test"):
            if not isinstance(value := getattr(self, name), str | PathLike | pd.DataFrame | None):
                raise CdrecError(f"{name} must be one file or one data frame, not a {type(value).__name__}.")
        for name in ("meta", "links", "titles"):
            if isinstance(value := getattr(self, name), str | Path | pd.DataFrame):
                object.__setattr__(self, name, [value])
        for name in ("source_domain", "target_domain"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(value))


def prepare(inputs: Inputs, settings: PrepareSettings | None = None, name: str | None = None) -> Dataset:
    settings = settings or PrepareSettings()
    if _key(inputs.source) == _key(inputs.target) and None in (inputs.source_domain, inputs.target_domain):
        raise CdrecError(
            f"{origin_of(inputs.source)} is both source and target. If it has a domain column, give "
            "--source-domain and --target-domain."
        )
    for path in (*inputs.meta, *inputs.links, *inputs.titles):
        if not isinstance(path, pd.DataFrame):
            RawFile(Path(path))  # a missing file should fail before the long read
    rows, event_files = _read(inputs, settings)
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
    meta = [Path(path) for path in inputs.meta]
    item_files = [identify("meta", path) for path in meta] + [identify("links", links) for links in inputs.links]
    events = {domain: _event_table(domain, rows.frames.pop(domain), settings) for domain in DOMAINS}
    items, links, found = build_catalogue(
        rows.item_ids, account["cross_listing"]["item_ids"], meta, inputs.links, inputs.reading.skip_broken
    )
    for titles in inputs.titles:
        add_titles(items, account["cross_listing"]["item_ids"], titles)
    provenance = account | {
        "cdrec": __version__,
        "inputs": account["inputs"] + [file | counts for file, counts in zip(item_files, found, strict=True)],
        "settings": asdict(settings),
        "reading": asdict(inputs.reading)
        | {"source_domain": inputs.source_domain, "target_domain": inputs.target_domain},
        "steps": rows.steps,
    }
    return Dataset(name, pd.DataFrame({"id": rows.user_ids}), items, events, links, provenance)


def _read(inputs: Inputs, settings: PrepareSettings) -> tuple[Rows, list[dict[str, Any]]]:
    parts: dict[Domain, dict[Split, pd.DataFrame]] = {domain: {} for domain in DOMAINS}
    skipped, files = dict.fromkeys(DOMAINS, 0), []
    already_read: dict[object, Events] = {}  # one file can hold both domains
    for domain in DOMAINS:
        label = getattr(inputs, f"{domain}_domain")
        required = ("domain",) * (label is not None) + ("rating",) * (settings.min_rating is not None)
        for split, role in ((Split.TRAIN, domain), (Split.TEST, f"{domain}_test")):
            if (source := getattr(inputs, role)) is None:
                continue
            key = (_key(source), required)
            events = (
                replace(already_read[key], skipped=0)
                if key in already_read
                else read_events(source, inputs.reading, required, ("time", "text"))
            )
            already_read[key] = events
            part = parts[domain][split] = events.rows if label is None else _rows_of_domain(events.rows, label, source)
            skipped[domain] += events.skipped
            files.append(
                identify(role, source) | {"format": events.format, "rows": len(part), "skipped": events.skipped}
            )
    rows = Rows.of(parts, settings.seed)
    if inputs.reading.skip_broken:
        rows.record("broken lines", skipped)
    return rows, files


def _key(source: Input) -> object:
    return id(source) if isinstance(source, pd.DataFrame) else Path(source).resolve()


def _rows_of_domain(rows: pd.DataFrame, label: str, source: Input) -> pd.DataFrame:
    labels = rows["domain"].cat.categories
    chosen = rows["domain"].isin(labels[labels.str.casefold() == label.strip().casefold()])
    if not chosen.any():
        raise CdrecError(f"{origin_of(source)} has no rows of domain {label!r}. It has: {', '.join(labels[:20])}.")
    return rows[chosen].drop(columns="domain")


def identify(role: str, source: Input) -> dict[str, Any]:
    if isinstance(source, pd.DataFrame):
        return {"role": role, "file": None}
    return {"role": role, "file": Path(source).name, "sha256": file_digest(RawFile(Path(source)).path)}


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
    source, label = getattr(inputs, domain), getattr(inputs, f"{domain}_domain")
    if label or isinstance(source, pd.DataFrame):
        return label or domain
    path = Path(source).resolve()
    stem = re.sub(r"^(reviews|ratings)_|(_5)?\..*", "", path.name)
    return path.parent.name if stem in ("", "train") else stem
