"""Declarative definitions of dataset pairs: which files, from where, and with which filters."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from cdrec.data.settings import PrepareSettings
from cdrec.errors import CdrecError
from cdrec.storage import cache_folder


def default_raw_folder() -> Path:
    return cache_folder() / "raw"


@dataclass(frozen=True)
class Category:
    name: str
    reviews: str
    metadata: str | None = None

    def __post_init__(self) -> None:
        for file in filter(None, (self.reviews, self.metadata)):
            if Path(file).name != file or file.startswith("."):
                raise ValueError(f"{file!r} must be a plain file name; folders belong in base_url")


@dataclass(frozen=True)
class Pair:
    source: Category
    target: Category
    settings: PrepareSettings
    base_url: str | None = None
    mirrors: Sequence[str] = ()  # tried in turn where `base_url` fails

    @property
    def name(self) -> str:
        return f"{self.source.name} to {self.target.name}"

    @property
    def is_sequential(self) -> bool:
        from cdrec.data.protocols.base import protocol_of  # which loads pandas

        return protocol_of(self.settings).predicts_next_event

    def changed(self, **chosen: Any) -> Pair:
        """A copy with a user's settings. Call it before `paths`, since the split decides the metadata."""
        return replace(self, settings=self.settings.changed(**chosen))

    def files(self, metadata: bool = True) -> list[str]:
        """The pair's file names: both reviews, then the target's metadata or, for sequences, both domains'."""
        described = [self.source, self.target] if self.is_sequential else [self.target]
        meta = [category.metadata for category in described if metadata and category.metadata]
        return [self.source.reviews, self.target.reviews, *meta]

    def paths(self, raw: Path, metadata: bool = True) -> list[Path]:
        if missing := [name for name in self.files(metadata) if not (raw / name).is_file()]:
            command = "cdrec download" + " --sequential" * self.is_sequential
            raise CdrecError(f"{raw} lacks {', '.join(missing)}. Run `{command}` for this pair, or give --raw.")
        return [raw / name for name in self.files(metadata)]


def shipped_pairs() -> dict[str, Pair]:
    """Every definition, in both directions."""
    pairs = {}
    for path in sorted(Path(str(files("cdrec.data_prep"))).glob("*.toml")):
        pair = pairs[path.stem] = _read(path)
        pairs["-".join(reversed(path.stem.split("-")))] = replace(pair, source=pair.target, target=pair.source)
    return pairs


def load_pair(name_or_path: str, home: Path = Path()) -> Pair:
    shipped = shipped_pairs()
    if pair := shipped.get(name_or_path.lower().replace("_", "-")):
        return pair
    if not (path := home / Path(name_or_path).expanduser()).is_file():
        raise CdrecError(
            f"Unknown pair {name_or_path!r}. Choose {', '.join(shipped)}, or give a definition's .toml file."
        )
    return _read(path)


def _read(path: Path) -> Pair:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        source = Category(**table.pop("source"))
        target = Category(**table.pop("target"))
        chosen: dict[str, Any] = {
            key.replace("-", "_").lower(): value.lower() if isinstance(value, str) else value
            for key, value in table.pop("settings", {}).items()
        }
        return Pair(source, target, PrepareSettings(**chosen), **table)
    except KeyError as error:
        raise CdrecError(f"{path} has no [{error.args[0]}] table.") from error
    except (ValueError, TypeError, AttributeError, RecursionError, CdrecError) as error:
        raise CdrecError(f"{path} is not a valid pair definition: {error}") from error
