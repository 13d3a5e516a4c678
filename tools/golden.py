"""Record every recipe's ranks and lists under every split, or check that the code still gives them.

It is for changes that must leave results alone. Results repeat exactly only on one machine, so record there first.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import pandas as pd

import cdrec
from cdrec.data.protocols import SPLITS
from cdrec.data.synthetic import World
from cdrec.runs.recipe import shipped_recipes

SPLIT_OPTIONS: dict[str, dict[str, Any]] = {
    "random": {"split_source": True},
    "windows": {"min_window": 1, "window_days": 500},
}
# Beside each recipe's defaults.
VARIANTS: dict[str, list[dict[str, Any]]] = {
    "fusion": [{"use_links": True, "refit": True}, {"use_source": False}],
    "ials": [{"use_source": True, "refit": True}],
    "itemknn": [{"use_source": True, "final": True}],
    "lightgcn": [{"pretrain": True}],
    "mifn": [{"use_links": True}],
    "pgprec": [{"use_links": True, "encoder": "gat"}],
    "walk": [{"use_links": True, "final": True}],
}


def results(split: str, scratch: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    world = World(users=90, items=70, tastes=3)
    source, target = world.events()
    options_of_split = SPLIT_OPTIONS.get(split, {})
    data = cdrec.prepare(source, target, links=world.links(), split=split, **options_of_split, out=scratch / split)
    yield "events", pd.concat([data.events("source"), data.events("target")], ignore_index=True)
    for model in shipped_recipes():
        for number, options in enumerate([{}, *VARIANTS.get(model, [])]):
            name = f"{model}-{number}"
            try:
                run = cdrec.train(model, data, out=scratch / f"{split}-{name}", epochs=2, device="cpu", **options)
            except cdrec.CdrecError:
                yield f"{name}-refused", pd.DataFrame()
                continue
            yield f"{name}-lists", run.recommend()
            if not options.get("final"):
                yield f"{name}-ranks", run.ranks


@click.command(help=__doc__)
@click.argument("action", type=click.Choice(["record", "check"]))
@click.argument("folder", type=Path)
@click.option("--split", "splits", type=click.Choice(list(SPLITS)), multiple=True, default=list(SPLITS))
def golden(action: str, folder: Path, splits: tuple[str, ...]) -> None:
    folder.mkdir(exist_ok=True)
    differing = []
    count = 0
    with tempfile.TemporaryDirectory() as scratch:
        for split in splits:
            for name, table in results(split, Path(scratch)):
                file = folder / f"{split}-{name}.parquet"
                count += 1
                if action == "record":
                    table.to_parquet(file)
                elif not (file.exists() and pd.read_parquet(file).equals(table)):
                    differing.append(file.stem)
    if differing:
        raise click.ClickException(f"{len(differing)} of {count} tables differ: {', '.join(differing)}")
    click.echo(f"{count} tables {'were recorded' if action == 'record' else 'are equal'}.")


if __name__ == "__main__":
    golden()
