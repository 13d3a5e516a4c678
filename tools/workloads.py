"""Data for the benchmark. It is made in a process of its own, since a child's peak memory starts from its parent's."""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd

from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS
from cdrec.data.synthetic import World, write_reviews

REVIEW_WORDS = 50
_ROWS_A_USER = 24
_TITLE_WORDS = 8
_VOCABULARY = 20_000
_HEAD = 0.0002  # the share of the items at which popularity stops rising


@click.group()
def workloads() -> None:
    pass


@workloads.command()
@click.argument("count", type=int)
@click.argument("files", type=Path, nargs=2)
def reviews(count: int, files: tuple[Path, Path]) -> None:
    for events, path in zip(World(users=count // _ROWS_A_USER, items=count // 40).events(), files, strict=True):
        write_reviews(events, path, REVIEW_WORDS)


@workloads.command()
@click.argument("sizes", type=int, nargs=3)
@click.argument("files", type=Path, nargs=2)
def long_tailed(sizes: tuple[int, int, int], files: tuple[Path, Path]) -> None:
    """Each domain has these users, items and rows. Activity is log-normal, and popularity follows a power law."""
    (users, items, rows) = sizes
    rng = np.random.default_rng(0)

    def draw(weights: np.ndarray) -> np.ndarray:
        counts = 1 + rng.multinomial(rows - len(weights), weights / weights.sum())
        return rng.permutation(np.repeat(np.arange(len(weights)), counts))

    for side, path in enumerate(files):
        user = draw(rng.lognormal(0, 0.7, users))
        item = draw((np.arange(items) + _HEAD * items) ** -0.8)
        pd.DataFrame({"user": user, "item": item + side * items}).to_parquet(path)


@workloads.command()
@click.argument("items", type=int)
@click.argument("file", type=Path)
def titles(items: int, file: Path) -> None:
    """Titles for both domains' items, of made-up words that are as unevenly common as real ones."""
    words = np.random.default_rng(0).zipf(1.3, (2 * items, _TITLE_WORDS)) % _VOCABULARY
    texts = [" ".join(f"word{word}" for word in row) for row in words.tolist()]
    pd.DataFrame({"item": range(2 * items), "title": texts}).to_parquet(file)


@workloads.command()
@click.argument("data", type=Path)
@click.argument("users", type=int)
@click.argument("out", type=Path, nargs=2)
def sample(data: Path, users: int, out: tuple[Path, Path]) -> None:
    """Two copies in which only some users have cases. In the second, made-up times fill in for missing ones."""
    dataset = Dataset.load(data)
    target = dataset.events["target"]
    tested = np.unique(target["user"][target["split"] == "test"])[:users]
    events = {
        domain: rows[(rows["split"] == "train") | rows["user"].isin(tested)] for domain, rows in dataset.events.items()
    }
    replace(dataset, events=events).save(out[0])
    timed = {domain: events[domain].fillna({"time": events[domain]["order"]}) for domain in DOMAINS}
    replace(dataset, events=timed).save(out[1])


if __name__ == "__main__":
    workloads()
