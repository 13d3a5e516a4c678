"""A study's datasets: prepared folders, or raw files that the study prepares itself."""

import re
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from pathlib import Path

from cdrec.console import note
from cdrec.data.dataset import Dataset
from cdrec.data.inputs import Inputs
from cdrec.data.pairs import load_pair, shipped_pairs
from cdrec.data.prepare import prepare
from cdrec.data.readers.events import ROLES, ReadSettings, take_columns
from cdrec.data.readers.files import RawFile
from cdrec.data.settings import PrepareSettings
from cdrec.errors import CdrecError
from cdrec.storage import digest
from cdrec.study.definition import DatasetTable
from cdrec.study.spaces import suggestion


@dataclass(frozen=True, eq=False)
class PlannedDataset:
    name: str
    group: str  # the name without the split seed
    folder: Path
    inputs: Inputs | None = None  # None if the user prepared the folder
    settings: PrepareSettings | None = None

    def open(self) -> Dataset:
        if self.inputs and not self.folder.exists():
            note(f"Preparing {self.name}")
            prepare(self.inputs, self.settings, self.name).save(self.folder)
        return Dataset.load(self.folder)


def slug(name: str) -> str:
    """A name as one safe part of a path."""
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40] or "data"


def plan_datasets(name: str, table: DatasetTable, home: Path, raw: Path, out: Path) -> list[PlannedDataset]:
    """One for each split seed. `home` is the folder of the study file."""
    if sum(kind is not None for kind in (table.path, table.pair, table.source or table.target)) != 1:
        raise CdrecError("give one of: path; pair; source and target.")
    if table.path:
        if others := table.model_fields_set - {"path"}:
            raise CdrecError(
                f"a prepared dataset cannot be changed by {', '.join(sorted(others))}. Give its raw files."
            )
        planned = PlannedDataset(name, name, (home / Path(table.path).expanduser()).resolve())
        planned.open()
        return [planned]
    inputs, settings = _inputs(table, home, raw)
    if table.split_seeds and "seed" in table.model_fields_set:
        raise CdrecError("give seed or split_seeds, not both.")
    seeds, datasets = list(dict.fromkeys(table.split_seeds or [settings.seed])), []
    if len(seeds) > 1 and settings.split == "auto":
        settings = replace(settings, split="random")  # a temporal split is the same for every seed
    for seed in seeds:
        chosen, label = replace(settings, seed=seed), f"{name}, split {seed}" if len(seeds) > 1 else name
        folder = out / "data" / f"{slug(name)}-{digest([_content(inputs), asdict(chosen)])}"
        datasets.append(PlannedDataset(label, name, folder, inputs, chosen))
    return datasets


def _inputs(table: DatasetTable, home: Path, raw: Path) -> tuple[Inputs, PrepareSettings]:
    def file(name: str) -> Path:
        path = home / Path(name).expanduser()
        if not (path.exists() or any(place.is_file() for place in path.parents)):
            raise CdrecError(f"there is no file {path}.")
        return path

    known, chosen = [field.name for field in fields(PrepareSettings)], dict(table.model_extra or {})
    columns = table.columns | take_columns(chosen)
    for key in chosen.keys() - known:
        raise CdrecError(f"unknown key {key!r}. {suggestion(key, [*known, *DatasetTable.model_fields])}")
    for role in columns.keys() - ROLES:
        raise CdrecError(f"unknown column role {role!r}. {suggestion(role, ROLES)}")
    chosen = {key: value.lower() if isinstance(value, str) else value for key, value in chosen.items()}
    meta, settings = [file(name) for name in table.meta], PrepareSettings()
    if table.pair:
        is_shipped = table.pair.lower().replace("_", "-") in shipped_pairs()
        pair = load_pair(str(home / table.pair) if not is_shipped and (home / table.pair).exists() else table.pair)
        source, target, *pair_meta = pair.changed(**chosen).paths(raw)
        meta, settings = pair_meta + meta, pair.settings
    elif table.source and (table.target or table.target_domain):
        source, target = file(table.source), file(table.target or table.source)
    else:
        raise CdrecError("give both source and target.")
    inputs = Inputs(
        source,
        target,
        file(table.source_test) if table.source_test else None,
        file(table.target_test) if table.target_test else None,
        table.source_domain,
        table.target_domain,
        meta,
        [file(name) for name in table.links],
        ReadSettings(columns, table.date_format, table.skip_broken, table.encoding, table.goal),
        [file(name) for name in table.titles],
    )
    return inputs, settings.changed(**chosen)


@cache
def _content(inputs: Inputs) -> str:
    """Files count by what they hold, so a moved file changes nothing and an edited one does."""

    def plain(value: object) -> object:
        if isinstance(value, list):
            return list(map(plain, value))
        return RawFile(value).sha256() if isinstance(value, Path) else value

    return digest({key: plain(value) for key, value in asdict(inputs).items()}, 64)
