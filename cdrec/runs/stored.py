"""A finished run as its folder holds it. Opening one needs no torch and executes nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cdrec.data.dataset import Dataset
from cdrec.errors import CdrecError
from cdrec.evaluation.results import Results
from cdrec.storage import read_json, read_manifest, reading, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    config: dict[str, Any]
    metrics: dict[str, Any]
    test: Results

    def write(self, folder: Path) -> None:
        write_json(folder / "config.json", {"format_version": FORMAT_VERSION} | self.config)
        write_json(folder / "metrics.json", self.metrics)
        self.test.ranks.to_parquet(folder / "ranks.parquet", index=False)
        self.test.exposure.to_parquet(folder / "exposure.parquet", index=False)

    def dataset(self, folder: Path | None = None) -> Dataset:
        """The one it was trained on, from `folder` if it has moved."""
        folder = folder or Path(self.config["dataset"]["path"])
        if not folder.is_dir():
            raise CdrecError(f"The run's dataset is not at {folder}. Give its folder with --data.")
        dataset = Dataset.load(folder)
        if dataset.fingerprint != self.config["dataset"]["fingerprint"]:
            raise CdrecError(f"{folder} is not the dataset that {self.path} was trained on.")
        return dataset

    def curve(self) -> list[dict[str, Any]]:
        """The epochs of the last stage."""
        with reading(self.path / "history.json") as file:
            epochs = read_json(file)["epochs"]
            return [epoch for epoch in epochs if epoch["stage"] == epochs[-1]["stage"]]

    @classmethod
    def load(cls, path: Path) -> "Run":
        config = read_manifest(path / "config.json", "run", FORMAT_VERSION)
        tables = []
        for name in ("ranks", "exposure"):
            with reading(path / f"{name}.parquet") as file:
                tables.append(pd.read_parquet(file))
        return cls(path, config, read_json(path / "metrics.json"), Results(*tables))
