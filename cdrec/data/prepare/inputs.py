"""The files or frames that a dataset is made from, and their positive events as one set of rows."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from os import PathLike
from pathlib import Path

import pandas as pd

from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import InputFile
from cdrec.data.readers.events import ReadSettings, read_logs
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.ids import has_lost_zeros, renamed, twins_but_for_zeros
from cdrec.data.readers.parsing import Events
from cdrec.data.readers.positives import EVERY_KIND, SIGNS, keep_positives
from cdrec.data.readers.tables import Input, origin_of
from cdrec.data.readers.times import time_range
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import Split
from cdrec.errors import CdrecError

logger = logging.getLogger(__name__)

_PARTS: dict[str, tuple[Domain, Split]] = {
    "source": ("source", Split.TRAIN),
    "source_test": ("source", Split.TEST),
    "target": ("target", Split.TRAIN),
    "target_test": ("target", Split.TEST),
}


@dataclass(frozen=True, eq=False)
class Inputs:
    """The files or frames of a dataset. With `source_domain` or `target_domain`, only those rows count."""

    source: Input
    target: Input
    source_test: Input | None = None
    target_test: Input | None = None
    source_domain: str | None = None
    target_domain: str | None = None
    meta: Sequence[Input] = ()
    links: Sequence[Input] = ()
    reading: ReadSettings = field(default_factory=ReadSettings)
    titles: Sequence[Input] = ()

    def __post_init__(self) -> None:
        """Accept one file or frame in place of a list, and a number as a domain's value."""
        for name in _PARTS:
            if not isinstance(value := getattr(self, name), str | PathLike | pd.DataFrame | None):
                raise CdrecError(f"{name} must be one file or one data frame, not a {type(value).__name__}.")
        for name in ("meta", "links", "titles"):
            if isinstance(value := getattr(self, name), str | Path | pd.DataFrame):
                object.__setattr__(self, name, [value])
        for name in ("source_domain", "target_domain"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(value))

    def label(self, domain: Domain) -> str | None:
        return self.source_domain if domain == "source" else self.target_domain


def read_inputs(inputs: Inputs, settings: PrepareSettings) -> Rows:
    """The positive events of every file, with an account of what was read."""
    if _key(inputs.source) == _key(inputs.target) and None in (inputs.source_domain, inputs.target_domain):
        raise CdrecError(
            f"{origin_of(inputs.source)} is both source and target. If it has a domain column, give "
            "--source-domain and --target-domain."
        )
    for path in (*inputs.meta, *inputs.links, *inputs.titles):
        if not isinstance(path, pd.DataFrame):
            RawFile(Path(path))  # a missing file should fail before the long read
    sources = {role: source for role in _PARTS if (source := getattr(inputs, role)) is not None}
    logs = _read_logs(inputs, sources, with_ratings=settings.min_rating is not None)
    _check_goal(inputs.reading.goal, logs.values())

    frames = {}
    files = []
    steps = []
    for role, events in logs.items():
        domain = _PARTS[role][0]
        label = inputs.label(_PARTS[role][0])
        origin = origin_of(sources[role])
        own = events.rows if label is None else _rows_of_domain(events.rows, label, origin)
        positives = keep_positives(own, events.columns, inputs.reading.goal, origin, domain == "target")
        frames[role] = positives.rows
        # One file can hold both domains. Its broken lines count once.
        skipped = events.skipped * (next(each for each in logs if logs[each] is events) == role)
        removed = {"broken lines": skipped} if inputs.reading.skip_broken else {}
        steps += [(step, {domain: count}) for step, count in (removed | positives.left_out).items()]
        earliest, latest = time_range(positives.rows.get("time")).values()
        facts: InputFile = {
            **identify(role, sources[role]),
            "format": events.format,
            "rows": len(own),
            "skipped": skipped,
            "encoding": events.encoding,
            "columns": events.columns,
            "kinds": positives.kinds,
            "earliest": earliest,
            "latest": latest,
        }
        files.append(facts)
    if settings.min_rating is not None:
        _exempt_unrated(frames)
    _match_leading_zeros(frames)
    parts = {each: {_PARTS[role][1]: frames[role] for role in frames if _PARTS[role][0] == each} for each in DOMAINS}
    rows = Rows.of(parts, settings)
    rows.files = files
    for domain in DOMAINS:
        own = [file for file in files if _PARTS[file["role"]][0] == domain]
        rows.rows_read[domain] = sum(file["rows"] + file["skipped"] for file in own)
    for step in steps:
        rows.record(*step)
    return rows


def identify(role: str, source: Input) -> InputFile:
    if isinstance(source, pd.DataFrame):
        return {"role": role, "file": None}
    return {"role": role, "file": Path(source).name, "sha256": RawFile(Path(source)).sha256()}


def _key(source: Input) -> object:
    return id(source) if isinstance(source, pd.DataFrame) else Path(source).resolve()


def _read_logs(inputs: Inputs, sources: dict[str, Input], with_ratings: bool) -> dict[str, Events]:
    """Read each role's log. A file that serves several roles is read once."""
    keys = {}
    distinct = {}
    for role, source in sources.items():
        required = ("domain",) * (inputs.label(_PARTS[role][0]) is not None)
        keys[role] = (_key(source), required)
        distinct[keys[role]] = (source, required)
    logs = read_logs(list(distinct.values()), inputs.reading, ("time", "rating", "text", *SIGNS), with_ratings)
    return {role: logs[list(distinct).index(key)] for role, key in keys.items()}


def _check_goal(goal: Sequence[str], logs: Iterable[Events]) -> None:
    """Refuse a goal with a kind that no file has."""
    kinds = {kind for log in logs if "event" in log.rows for kind in log.rows["event"].cat.categories}
    unknown = [kind for kind in goal if kind not in kinds | {EVERY_KIND}]
    if unknown and not kinds:
        raise CdrecError("--goal needs a column of event kinds, and no file has one. Name it with --event-column.")
    if unknown:
        raise CdrecError(f"There are no {unknown[0]!r} events. The kinds are: {', '.join(sorted(kinds)[:30])}.")


def _exempt_unrated(frames: dict[str, pd.DataFrame]) -> None:
    """Exempt the files without ratings from the least rating."""
    unrated = [role for role, rows in frames.items() if "rating" not in rows or rows["rating"].isna().all()]
    if len(unrated) == len(frames):
        raise CdrecError("--min-rating needs ratings, and there is no rating column. Name it with --rating-column.")
    for role in unrated:
        logger.warning(f"The {role.replace('_', ' ')} has no ratings, so --min-rating removes none of its rows.")
        frames[role] = frames[role].assign(rating=float("inf"))


def _rows_of_domain(rows: pd.DataFrame, label: str, origin: str) -> pd.DataFrame:
    labels = rows["domain"].cat.categories
    chosen = rows["domain"].isin(labels[labels.str.casefold() == label.strip().casefold()])
    if not chosen.any():
        raise CdrecError(f"{origin} has no rows of domain {label!r}. It has: {', '.join(labels[:20])}.")
    return rows[chosen].drop(columns="domain")


def _match_leading_zeros(frames: dict[str, pd.DataFrame]) -> None:
    """Restore zeros that one file has plainly lost, where both files mean the same users or items. Else say so."""
    for column in ("user", "item"):
        for padded, other in permutations(frames, 2):
            ids, others = (frames[role][column].cat.categories for role in (padded, other))
            if (twins := twins_but_for_zeros(ids, others)).empty:
                continue
            finding = (
                f"{len(twins):,} {column} ids of the {padded} and the {other} differ only in leading zeros, as "
                f"{twins.iloc[0]} and {twins.index[0]} do"
            ).replace("_", " ")
            if (column == "user" or _PARTS[padded][0] == _PARTS[other][0]) and has_lost_zeros(ids, others):
                restored = others.where(~others.str.isdecimal(), others.str.zfill(len(twins.iloc[0])))
                frames[other] = frames[other].assign(**{column: renamed(frames[other][column].array, restored)})
                logger.warning(f"{finding}. The {other.replace('_', ' ')} has lost its zeros, so they are put back.")
            else:
                logger.warning(
                    f"{finding}. They are kept apart. If they are the same {column}s, save both files' ids as text."
                )
