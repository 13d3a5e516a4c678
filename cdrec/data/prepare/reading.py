"""Read a dataset's logs, and gather their positive events as one set of rows."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import pandas as pd

from cdrec.data.history import DOMAINS
from cdrec.data.manifest import InputFile
from cdrec.data.prepare.inputs import Inputs, Log, identify, listed, named, require_distinct
from cdrec.data.readers.events import read_logs
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.ids import has_lost_zeros, renamed, twins_but_for_zeros
from cdrec.data.readers.parsing import Events
from cdrec.data.readers.positives import EVERY_KIND, SIGNS, keep_positives, supporting_kinds
from cdrec.data.readers.tables import origin_of
from cdrec.data.readers.times import time_range
from cdrec.data.rows import Parts, Rows
from cdrec.data.settings import PrepareSettings
from cdrec.errors import CdrecError, NoRowsError

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Read:
    """A log's positive events, and the account of reading them."""

    log: Log
    rows: pd.DataFrame
    count: int  # of the rows that were read for it
    left_out: dict[str, int]
    file: InputFile | None  # None for a kind of event, which the target's entry covers

    @property
    def title(self) -> str:
        return self.log.role.replace("_", " ") + (f" {self.log.name!r}" if self.log.domain == "source" else "")


def read_inputs(inputs: Inputs, settings: PrepareSettings) -> Rows:
    """The positive events of every file, with an account of what was read."""
    given = inputs.logs()
    for _, path in named(
        [*listed(inputs.meta), *listed(inputs.vectors), *inputs.links, *inputs.titles, inputs.segments]
    ):
        if isinstance(path, str | Path):
            RawFile(Path(path))  # a missing file should fail before the long read
    events = _read_files(given, inputs, with_ratings=settings.min_rating is not None)
    _check_goal(inputs.reading.goal, events)
    place = [log.role for log in given].index("target")
    implied = [] if place else _other_domains(given[place], events[place])
    reads = _positives([*implied, *given], [events[place]] * len(implied) + events, inputs)
    kinds = _other_kinds(given[place], events[place], inputs.reading.goal)
    reads += kinds
    require_distinct([read.log.name for read in reads if read.log.role == "source"])
    if settings.min_rating is not None:
        _exempt_unrated(reads)
    _match_leading_zeros(reads)

    sources: dict[str, Parts] = {}
    target: Parts = {}
    for read in reads:
        parts = target if read.log.domain == "target" else sources.setdefault(read.log.name, {})
        parts[read.log.split] = read.rows
    rows = Rows.of(sources, target, settings)
    rows.has_content = bool(inputs.meta or inputs.vectors or inputs.titles)
    for log in implied:
        rows.sources[log.name].is_implied = True
    for read in kinds:
        rows.sources[read.log.name].is_kind = True
    rows.files = [read.file for read in reads if read.file]
    rows.rows_read = {domain: sum(read.count for read in reads if read.log.domain == domain) for domain in DOMAINS}
    for read in reads:
        for step, count in read.left_out.items():
            rows.record(step, {read.log.domain: count})
    return rows


def _read_files(logs: list[Log], inputs: Inputs, with_ratings: bool) -> list[Events]:
    """Each log's file. One that serves several logs is read once."""
    keys = [(log.key, ("domain",) * (log.label is not None)) for log in logs]
    files = {key: (log.input, key[1]) for key, log in zip(keys, logs, strict=True)}
    read = read_logs(list(files.values()), inputs.reading, ("time", "rating", "text", *SIGNS), with_ratings)
    return [read[list(files).index(key)] for key in keys]


def _positives(logs: list[Log], events: list[Events], inputs: Inputs) -> list[_Read]:
    reads = []
    identities: dict[object, InputFile] = {}
    for place, (log, file) in enumerate(zip(logs, events, strict=True)):
        own = _rows_of(log, file)
        positives = keep_positives(own, file.columns, inputs.reading.goal, origin_of(log.input), log.domain == "target")
        skipped = file.skipped * (events.index(file) == place)  # once for a file of several domains
        broken = {"broken lines": skipped} if inputs.reading.skip_broken else {}
        earliest, latest = time_range(positives.rows.get("time")).values()
        if log.key not in identities:
            identities[log.key] = identify(log.role, log.input)
        facts: InputFile = {
            **identities[log.key],
            "role": log.role,
            "name": log.name,
            "format": file.format,
            "rows": len(own),
            "skipped": skipped,
            "encoding": file.encoding,
            "columns": file.columns,
            "kinds": positives.kinds,
            "date_order": file.date_order,
            "earliest": earliest,
            "latest": latest,
        }
        reads.append(_Read(log, positives.rows, len(own) + skipped, broken | positives.left_out, facts))
    return reads


def _other_domains(target: Log, file: Events) -> list[Log]:
    """A source for each other value in the domain column of the target's file."""
    if target.label is None:
        return []
    _rows_of(target, file)  # a misspelt target is the likelier mistake
    labels = file.rows["domain"].cat.categories.sort_values()
    labels = labels[
        ~labels.str.casefold().duplicated() & ~labels.str.casefold().isin(["", target.label.strip().casefold()])
    ]
    require_distinct(labels.tolist())
    return [Log(target.input, "source", label, label) for label in labels]


def _other_kinds(target: Log, file: Events, goal: Sequence[str]) -> list[_Read]:
    """A source for each kind of the target's events that leads to the goal, as views and carts lead to purchases."""
    if "event" not in file.rows:
        return []
    own = _rows_of(target, file)
    reads = []
    for kind in supporting_kinds(sorted(own["event"].unique()), goal):
        rows = own[own["event"] == kind]
        with suppress(NoRowsError):
            positives = keep_positives(rows, file.columns, [kind], origin_of(target.input))
            log = Log(target.input, "source", kind, target.label)
            reads.append(_Read(log, positives.rows, len(rows), positives.left_out, None))
    return reads


def _rows_of(log: Log, file: Events) -> pd.DataFrame:
    if log.label is None:
        return file.rows
    labels = file.rows["domain"].cat.categories
    chosen = file.rows["domain"].isin(labels[labels.str.casefold() == log.label.strip().casefold()])
    if not chosen.any():
        raise CdrecError(
            f"{origin_of(log.input)} has no rows of domain {log.label!r}. It has: {', '.join(labels[:20])}."
        )
    return file.rows[chosen].drop(columns="domain")


def _check_goal(goal: Sequence[str], logs: Iterable[Events]) -> None:
    """Refuse a goal with a kind that no file has."""
    kinds = {kind for log in logs if "event" in log.rows for kind in log.rows["event"].cat.categories}
    unknown = [kind for kind in goal if kind not in kinds | {EVERY_KIND}]
    if unknown and not kinds:
        raise CdrecError("--goal needs a column of event kinds, and no file has one. Name it with --event-column.")
    if unknown:
        raise CdrecError(f"There are no {unknown[0]!r} events. The kinds are: {', '.join(sorted(kinds)[:30])}.")


def _exempt_unrated(reads: list[_Read]) -> None:
    """Exempt the logs without ratings from the least rating."""
    unrated = [read for read in reads if "rating" not in read.rows or read.rows["rating"].isna().all()]
    if len(unrated) == len(reads):
        raise CdrecError("--min-rating needs ratings, and there is no rating column. Name it with --rating-column.")
    for read in unrated:
        logger.warning(f"The {read.title} has no ratings, so --min-rating removes none of its rows.")
        read.rows = read.rows.assign(rating=float("inf"))


def _match_leading_zeros(reads: list[_Read]) -> None:
    """Restore zeros that one file has plainly lost, where both files mean the same users or items. Else say so."""
    for column in ("user", "item"):
        for padded, other in permutations(reads, 2):
            if padded.log.key == other.log.key:
                continue
            ids, others = (read.rows[column].cat.categories for read in (padded, other))
            if (twins := twins_but_for_zeros(ids, others)).empty:
                continue
            finding = (
                f"{len(twins):,} {column} ids of the {padded.title} and the {other.title} differ only in leading "
                f"zeros, as {twins.iloc[0]} and {twins.index[0]} do"
            )
            is_one_domain = (padded.log.domain, padded.log.name) == (other.log.domain, other.log.name)
            if (column == "user" or is_one_domain) and has_lost_zeros(ids, others):
                restored = others.where(~others.str.isdecimal(), others.str.zfill(len(twins.iloc[0])))
                other.rows = other.rows.assign(**{column: renamed(other.rows[column].array, restored)})
                logger.warning(f"{finding}. The {other.title} has lost its zeros, so they are put back.")
            else:
                logger.warning(
                    f"{finding}. They are kept apart. If they are the same {column}s, save both files' ids as text."
                )
