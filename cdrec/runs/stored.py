"""A finished run as its folder holds it. Opening one needs no torch and executes nothing."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdrec.data.dataset import MANIFEST, Dataset
from cdrec.errors import CdrecError
from cdrec.evaluation.results import STORED_NEGATIVES, Results, rank_column
from cdrec.storage import read_json, read_manifest, read_table, reading, require_keys, write_json, write_table

FORMAT_VERSION = 2
_CONFIG = (
    "model",
    "recipe",
    "settings",
    "seed",
    "refit",
    "final",
    "deterministic",
    "labels",
    "encoder",
    "dataset",
    "versions",
    "job",
    "weights",
)
_METRICS = ["valid", "parameters", "stages", "seconds", "seconds_per_epoch", "epochs", "best_epoch"]
_RANKS = ("user", "item", "domain", "training_interactions", *map(rank_column, (None, *STORED_NEGATIVES)))


def dataset_paths(data: Path, run: Path) -> dict[str, str]:
    """The relative one holds when both folders move together."""
    paths = {"path": str(data.resolve())}
    with suppress(ValueError):  # on another drive
        paths["relative_path"] = Path(os.path.relpath(data.resolve(), run.resolve())).as_posix()
    return paths


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    config: dict[str, Any]
    metrics: dict[str, Any]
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

    def write(self, folder: Path) -> None:
        write_json(folder / "config.json", {"format_version": FORMAT_VERSION} | self.config)
        write_json(folder / "metrics.json", self.metrics)
        if self.results:
            write_table(folder / "ranks.parquet", self.results.ranks)
            write_table(folder / "exposure.parquet", self.results.exposure)

    def dataset(self, folder: Path | None = None) -> Dataset:
        """The one it was trained on, from `folder` if it has moved."""
        stored = self.config["dataset"]
        usual = [(self.path / stored.get("relative_path", stored["path"])).resolve(), Path(stored["path"])]
        found = [folder] if folder else [each for each in dict.fromkeys(usual) if (each / MANIFEST).exists()]
        if not found:
            raise CdrecError(f"The run's dataset is not at {stored['path']}. Give its folder with --data.")
        for dataset in map(Dataset.load, found):
            if dataset.fingerprint == stored["fingerprint"]:
                return dataset
        raise CdrecError(f"{found[0]} is not the dataset that {self.path} was trained on. Give that with --data.")

    def epochs(self) -> list[dict[str, Any]]:
        with reading(self.path / "history.json") as file:
            return read_json(file)["epochs"]

    def curve(self) -> list[dict[str, Any]]:
        """The epochs of the last stage."""
        epochs = self.epochs()
        return [epoch for epoch in epochs if epoch["stage"] == epochs[-1]["stage"]]

    @classmethod
    def load(cls, path: Path) -> Run:
        config, metrics = read_manifest(path / "config.json", "run", FORMAT_VERSION), read_json(path / "metrics.json")
        for name, record, keys in (("config.json", config, _CONFIG), ("metrics.json", metrics, _METRICS)):
            with reading(path / name):
                require_keys(record, keys)
        with reading(path / "config.json"):
            require_keys(config["dataset"], ("name", "path", "fingerprint"))
        if config["final"]:
            return cls(path, config, metrics, None)
        exposure = read_table(path / "exposure.parquet", ("domain", "k", "coverage", "popularity"))
        return cls(path, config, metrics, Results(read_table(path / "ranks.parquet", _RANKS), exposure))
