"""A study's datasets: prepared folders, or raw files that the study prepares itself."""

import logging
import re
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from cdrec.data.dataset import Dataset
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.job import PrepareJob
from cdrec.data.readers.files import RawFile
from cdrec.errors import CdrecError
from cdrec.storage import digest
from cdrec.study.definition import DatasetTable
from cdrec.study.migrations import format_1_dataset_key

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PlannedDataset:
    """One split of a study's dataset: its folder, and the job that prepares it."""

    name: str
    group: str  # the name without the split seed
    folder: Path
    job: PrepareJob | None = None  # None if the user prepared the folder

    def open(self) -> Dataset:
        """Load the dataset, preparing it first if its folder does not exist."""
        if self.job and not self.folder.exists():
            logger.info(f"Preparing {self.name}")
            self.job.run().save(self.folder)
        return Dataset.load(self.folder)


def slug(name: str) -> str:
    """A name as one safe part of a path."""
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40] or "data"


def plan_datasets(name: str, table: DatasetTable, home: Path, raw: Path, out: Path) -> list[PlannedDataset]:
    """Turn a study file's dataset table into a dataset for each split seed.

    `home` is the folder of the study file.
    """
    if sum(kind is not None for kind in (table.path, table.pair, table.source or table.target)) != 1:
        raise CdrecError("give one of: path; pair; target, with any sources.")
    if table.path:
        if others := table.model_fields_set - {"path"}:
            raise CdrecError(
                f"a prepared dataset cannot be changed by {', '.join(sorted(others))}. Give its raw files."
            )
        planned = PlannedDataset(name, name, (home / Path(table.path).expanduser()).resolve())
        planned.open()
        return [planned]
    options = table.model_dump(exclude_unset=True, exclude={"split_seeds"})
    job = PrepareJob.resolve(options | {"raw": raw}, home)
    if table.split_seeds and "seed" in table.model_fields_set:
        raise CdrecError("give seed or split_seeds, not both.")
    seeds = list(dict.fromkeys(table.split_seeds or [job.settings.seed]))
    settings = job.settings
    if len(seeds) > 1 and settings.split == "auto":
        settings = replace(settings, split="random")  # a temporal split is the same for every seed
    datasets = []
    for seed in seeds:
        label = f"{name}, split {seed}" if len(seeds) > 1 else name
        own = replace(job, settings=replace(settings, seed=seed), name=label)
        datasets.append(PlannedDataset(label, name, _folder(out / "data", slug(name), own), own))
    return datasets


def _folder(parent: Path, stem: str, job: PrepareJob) -> Path:
    """The folder of a job's dataset, named by all that decides its content.

    One that format 1 made for the job is kept.
    """
    inputs = _content(job.inputs)
    settings = asdict(job.settings)
    if (earlier := format_1_dataset_key(inputs, settings)) and (parent / f"{stem}-{earlier}").exists():
        return parent / f"{stem}-{earlier}"
    return parent / f"{stem}-{digest([inputs, settings])}"


@cache
def _content(inputs: Inputs) -> dict[str, Any]:
    """A job's inputs as JSON, with each file replaced by its SHA-256.

    So a moved file changes nothing, and an edited one does.
    """

    def plain(value: object) -> object:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        return RawFile(value).sha256() if isinstance(value, Path) else value

    return {key: plain(value) for key, value in asdict(inputs).items()}
