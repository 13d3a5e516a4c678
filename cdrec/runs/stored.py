"""A finished run as its folder holds it. Opening one needs no torch and executes nothing."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from cdrec.data.dataset import Dataset, stored_segments
from cdrec.data.readers.tables import Input
from cdrec.errors import CdrecError
from cdrec.evaluation.results import STORED_NEGATIVES, Results, rank_column, segment_groups
from cdrec.runs.migrations import current_config, dataset_folders
from cdrec.runs.records import DATA, FORMAT_VERSION, EpochRecord, RunConfig, RunMetrics
from cdrec.storage import checked, read_json, read_manifest, read_table, reading, write_json, write_table

_RANKS = ("user", "item", "domain", "training_interactions", *map(rank_column, (None, *STORED_NEGATIVES)))


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    config: RunConfig
    metrics: RunMetrics
    results: Results | None  # a final model has none

    @property
    def is_final(self) -> bool:
        return self.config["final"]

    @property
    def test(self) -> Results:
        if self.results is None:
            raise CdrecError(
                f"{self.path} is a final model. It learnt from the test rows too, so it has no test results. "
                "Train it without --final to evaluate or compare it."
            )
        return self.results

    def with_segments(self, table: Input | None) -> Run:
        """The run with its results grouped by a table of users and segments, in place of its dataset's."""
        if table is None:
            return self
        from cdrec.data.readers.segments import read_segments

        segments = segment_groups(read_segments(table, pd.Index(self.test.ranks["user"].unique())))
        return replace(self, results=replace(self.test, segments=segments))

    def write(self, folder: Path) -> None:
        write_json(folder / "config.json", self.config)
        write_json(folder / "metrics.json", self.metrics)
        if self.results:
            write_table(folder / "ranks.parquet", self.results.ranks)
            write_table(folder / "exposure.parquet", self.results.exposure)

    def dataset(self, folder: Path | None = None) -> Dataset:
        """The dataset that it was trained on: the run's own copy, unless a `folder` is given."""
        stored = self.config["dataset"]
        found = [folder] if folder else dataset_folders(self.path, self.config)
        if not found:
            raise CdrecError(f"The run's dataset is not at {stored['path']}. Give its folder with --data.")
        for dataset in map(Dataset.load, found):
            if dataset.fingerprint == stored["fingerprint"]:
                return dataset
        raise CdrecError(f"{found[0]} is not the dataset that {self.path} was trained on. Give that with --data.")

    def epochs(self) -> list[EpochRecord]:
        with reading(self.path / "history.json") as file:
            return checked(list[EpochRecord], read_json(file)["epochs"])

    def curve(self) -> list[EpochRecord]:
        """The epochs of the last stage."""
        epochs = self.epochs()
        return [epoch for epoch in epochs if epoch["stage"] == epochs[-1]["stage"]]

    @classmethod
    def load(cls, path: Path) -> Run:
        stored = read_manifest(path / "config.json", "run", FORMAT_VERSION)
        with reading(path / "config.json"):
            config = checked(RunConfig, current_config(stored))
        with reading(path / "metrics.json") as file:
            metrics = checked(RunMetrics, read_json(file))
        if config["final"]:
            return cls(path, config, metrics, None)
        exposure = read_table(path / "exposure.parquet", ("domain", "k", "coverage", "popularity"))
        segments = segment_groups(stored_segments(path / DATA))
        return cls(path, config, metrics, Results(read_table(path / "ranks.parquet", _RANKS), exposure, segments))
