"""The options of `prepare`, as the command, the Python API and a study file give them, resolved into one job."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from cdrec.data.dataset import Dataset
from cdrec.data.pairs import default_raw_folder, load_pair
from cdrec.data.prepare.additions import Additions
from cdrec.data.prepare.c2dsr import prepare_released
from cdrec.data.prepare.inputs import Inputs, listed, named
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.protocols import SPLITS
from cdrec.data.protocols.base import protocol_of
from cdrec.data.readers.c2dsr import is_released_folder
from cdrec.data.readers.events import ROLES, ReadSettings, take_columns
from cdrec.data.settings import PrepareSettings
from cdrec.errors import CdrecError
from cdrec.spelling import flag_of, name_and_path, suggestion

_FILES = ("target", "source_test", "target_test", "target_valid", "segments", "links", "titles")
_NAMED_FILES = ("source", "meta", "vectors")
_OWN = ("pair", "raw", "no_meta", "name")


@dataclass(frozen=True, eq=False)
class PrepareJob:
    inputs: Inputs
    settings: PrepareSettings
    name: str | None
    is_c2dsr_folder: bool = False

    @classmethod
    def resolve(cls, given: Mapping[str, Any], home: Path = Path()) -> PrepareJob:
        """The job for the options that a user gave. Paths count from `home`."""
        options = {key: value for key, value in given.items() if value is not None}
        columns = dict(options.pop("columns", {})) | take_columns(options)
        _require_known(columns, ROLES, "column role")
        of_inputs, of_reading, of_settings = (_field_names(kind) for kind in (Inputs, ReadSettings, PrepareSettings))
        _require_known(options, [*_OWN, *of_inputs, *of_reading, *of_settings], "option")
        inputs, reading, chosen = (
            {key: options[key] for key in names if key in options} for names in (of_inputs, of_reading, of_settings)
        )
        inputs |= {key: _located(inputs[key], home) for key in _FILES if key in inputs}
        inputs |= {key: _located_sources(inputs[key], home) for key in _NAMED_FILES if key in inputs}
        if "encoder" in inputs:
            folder = _located(inputs["encoder"], home)
            inputs["encoder"] = str(folder if folder.is_dir() else inputs["encoder"])
        chosen = {key: value.lower() if isinstance(value, str) else value for key, value in chosen.items()}
        name = options.get("name")

        settings = PrepareSettings().changed(**chosen)
        if (pair := options.get("pair")) and inputs.keys() & {"source", "target"}:
            raise CdrecError("Give either a pair, or a source and a target.")
        if pair and is_released_folder(folder := _located(pair, home)):
            for key in [
                *inputs.keys() - {"meta", "links", "segments"},
                *reading,
                *(f"{role}_column" for role in columns),
            ]:
                raise CdrecError(f"{flag_of(key)} does not apply to a folder in C2DSR's layout.")
            return cls(Inputs(None, folder, **inputs), settings, name, is_c2dsr_folder=True)
        if pair:
            definition = load_pair(str(pair), home).changed(**chosen)
            _require_effect(chosen, definition.settings)
            raw = Path(options.get("raw") or default_raw_folder())
            inputs["source"], inputs["target"], *meta = definition.paths(raw, not options.get("no_meta"))
            inputs["meta"] = [*meta, *listed(inputs.get("meta", []))]
            settings = definition.settings
            name = name or definition.name
        else:
            _require_effect(chosen, settings)
            if "target_domain" in inputs and len(sources := listed(inputs.get("source"))) == 1:
                inputs.setdefault("target", sources[0])
        if "target" not in inputs:
            raise CdrecError("Give a target and any sources, or a pair.")
        return cls(
            Inputs(inputs.pop("source", None), **inputs, reading=ReadSettings(columns, **reading)), settings, name
        )

    def run(self) -> Dataset:
        inputs = self.inputs
        if self.is_c2dsr_folder:
            return prepare_released(
                Path(inputs.target), self.settings, self.name, inputs.meta, inputs.links, inputs.segments
            )
        return prepare(inputs, self.settings, self.name)


def resolve_additions(given: Mapping[str, Any]) -> Additions:
    """The additions to a dataset, from the options that a user gave for an update."""
    options = {key: value for key, value in given.items() if value is not None}
    columns = dict(options.pop("columns", {})) | take_columns(options)
    _require_known(columns, ROLES, "column role", "update")
    _require_known(options, _field_names(Additions) + _field_names(ReadSettings), "option", "update")
    reading = ReadSettings(columns, **{key: options.pop(key) for key in _field_names(ReadSettings) if key in options})
    files = {key: _located_sources(options.pop(key, ()), Path()) for key in ("events", "meta", "vectors")}
    for _, file in chain.from_iterable(map(named, files.values())):
        if not isinstance(file, Path | pd.DataFrame):
            raise CdrecError(f"update takes files and data frames, not a {type(file).__name__}.")
    if not any(map(named, files.values())):
        raise CdrecError("Give events, descriptions of items, or both.")
    return Additions(**files, **options, reading=reading)


def _field_names(kind: type) -> list[str]:
    return [each.name for each in fields(kind) if each.name not in ("reading", "columns")]


def _require_known(given: Iterable[str], known: Collection[str], what: str, command: str = "prepare") -> None:
    for key in given:
        if key not in known:
            raise CdrecError(f"{command} has no {what} {key!r}. {suggestion(key, known)}")


def _require_effect(chosen: Collection[str], settings: PrepareSettings) -> None:
    """Refuse an option of another split."""
    options = {split: protocol_of(replace(settings, split=split)).options for split in SPLITS}
    for name in set(chosen) - set(protocol_of(settings).options):
        if splits := [split for split in SPLITS if name in options[split]]:
            raise CdrecError(f"{flag_of(name)} needs --split {' or '.join(splits)}.")


def _located_sources(sources: Any, home: Path) -> Any:
    """Named files as `Inputs` takes them. A text can be NAME=FILE."""
    if isinstance(sources, list | tuple):
        return [_located_sources(each, home) for each in sources]
    if isinstance(sources, Mapping):
        return {name: _located(each, home) for name, each in sources.items()}
    name, file = name_and_path(sources, home) if isinstance(sources, str) else (None, sources)
    return {name: _located(file, home)} if name else _located(file, home)


def _located(files: Any, home: Path) -> Any:
    if isinstance(files, list | tuple):
        return [_located(each, home) for each in files]
    return home / Path(files).expanduser() if isinstance(files, str | Path) else files
