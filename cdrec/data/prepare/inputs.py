"""The files or frames that a dataset is made from."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cdrec.data.history import Domain
from cdrec.data.manifest import InputFile
from cdrec.data.readers.events import ReadSettings
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.tables import Input, origin_of
from cdrec.data.split import SPLIT_NAMES, Split
from cdrec.errors import CdrecError

MOST_SOURCES = 50
type Sources = Input | Mapping[str, Input] | Sequence[Input | Mapping[str, Input]] | None  # a mapping gives names


class Log(NamedTuple):
    """The events of one file, or of one domain in it, and their place in the dataset."""

    input: Input
    domain: Domain
    name: str
    label: str | None  # its value in the file's domain column
    split: Split = Split.TRAIN

    @property
    def role(self) -> str:
        return self.domain if self.split == Split.TRAIN else f"{self.domain}_{SPLIT_NAMES[self.split]}"

    @property
    def key(self) -> object:
        return _key(self.input)


@dataclass(frozen=True, eq=False)
class Inputs:
    """The files or frames of a dataset. With `source_domain` or `target_domain`, only those rows count."""

    source: Sources
    target: Input
    source_test: Input | None = None
    target_test: Input | None = None
    source_domain: str | Sequence[str] | None = None
    target_domain: str | None = None
    meta: Sources = ()
    links: Sequence[Input] = ()
    reading: ReadSettings = field(default_factory=ReadSettings)
    titles: Sequence[Input] = ()
    segments: Input | None = None
    target_valid: Input | None = None
    vectors: Sources = ()
    encoder: str | None = None  # a sentence-transformers model's name or folder

    def __post_init__(self) -> None:
        """Accept one file or frame in place of a list, and a number as a domain's value."""
        single = {
            name: vars(self)[name] for name in ("target", "source_test", "target_test", "target_valid", "segments")
        }
        for name, value in [*single.items(), *(("a source", each) for _, each in named(self.source))]:
            if not isinstance(value, str | PathLike | pd.DataFrame | None):
                raise CdrecError(f"{name} must be one file or one data frame, not a {type(value).__name__}.")
        for name in ("meta", "links", "titles", "vectors"):
            object.__setattr__(self, name, listed(getattr(self, name)))
        if self.encoder and self.vectors:
            raise CdrecError("Give --encoder or --vectors, not both.")
        if self.target_domain is not None:
            object.__setattr__(self, "target_domain", str(self.target_domain))

    @property
    def target_name(self) -> str:
        return self.target_domain or name_of(self.target, "target")

    def logs(self) -> list[Log]:
        """The logs that the user named: the sources, then the target, each followed by its given cases."""
        sources = self._sources()
        if self.source_test is not None:
            if len(sources) != 1:
                raise CdrecError(f"--source-test needs exactly one source, and there are {len(sources)}.")
            sources.append(sources[0]._replace(input=self.source_test, split=Split.TEST))
        target = Log(self.target, "target", self.target_name, self.target_domain)
        given = {Split.VALID: self.target_valid, Split.TEST: self.target_test}
        cases = [target._replace(input=file, split=split) for split, file in given.items() if file is not None]
        return [*sources, target, *cases]

    def _sources(self) -> list[Log]:
        files = named(self.source)
        labels = [str(label) for label in listed(self.source_domain)]
        if labels and len(files) > 1:
            raise CdrecError("--source-domain picks domains of one log. Give one --source with it, or none.")
        if labels:
            name, file = files[0] if files else (None, self.target)
            logs = [Log(file, "source", name if name and len(labels) == 1 else label, label) for label in labels]
        else:
            if self.target_domain or self.reading.goal:  # the sources are then found in the target's log
                files = [(name, file) for name, file in files if _key(file) != _key(self.target)]
            logs = [Log(file, "source", name, None) for name, (_, file) in zip(_names(files), files, strict=True)]
        for log in logs:
            labels = [(each or "").strip().casefold() for each in (log.label, self.target_domain)]
            if log.key == _key(self.target) and (not all(labels) or labels[0] == labels[1]):
                raise CdrecError(
                    f"{origin_of(log.input)} is both source and target. If it has a domain column, give "
                    "--source-domain and --target-domain."
                )
        require_distinct([log.name for log in logs])
        return logs


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def named(files: Sources) -> list[tuple[str | None, Input]]:
    """Each file or frame, with the name that a mapping gives it."""
    return [
        (None if name is None else str(name), file)
        for each in listed(files)
        for name, file in (each.items() if isinstance(each, Mapping) else [(None, each)])
    ]


def require_distinct(names: Sequence[str]) -> None:
    if len(names) > MOST_SOURCES:
        raise CdrecError(
            f"There are {len(names):,} sources, and a dataset takes {MOST_SOURCES}. Pick some with --source-domain."
        )
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise CdrecError(f"{count} sources are named {name!r}. Name each file, as in --source NAME=FILE.")


def identify(role: str, source: Input) -> InputFile:
    if isinstance(source, pd.DataFrame):
        return {"role": role, "file": None}
    return {"role": role, "file": Path(source).name, "sha256": RawFile(Path(source)).sha256()}


def _key(source: Input) -> object:
    return id(source) if isinstance(source, pd.DataFrame) else Path(source).resolve()


def _names(files: list[tuple[str | None, Input]]) -> list[str]:
    """The sources' names: the user's, or their files', or where those are alike their folders'."""
    own = [name_of(file, f"source{number if len(files) > 1 else ''}") for number, (_, file) in enumerate(files, 1)]
    return [
        given or (name if own.count(name) == 1 else Path(str(file)).resolve().parent.name)
        for name, (given, file) in zip(own, files, strict=True)
    ]


def name_of(source: Input, of_frame: str) -> str:
    if isinstance(source, pd.DataFrame):
        return of_frame
    path = Path(source).resolve()
    stem = re.sub(r"^(reviews|ratings)_|(_5)?\..*", "", path.name)
    return path.parent.name if stem in ("", "train") else stem
