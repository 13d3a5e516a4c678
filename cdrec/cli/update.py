"""`cdrec update`."""

from pathlib import Path
from typing import Any

import click

from cdrec.cli.options import PATH, reading_options, reopening_options
from cdrec.cli.terminal import Command, note
from cdrec.folders import require_unused


@click.command(cls=Command)
@click.argument("folder", metavar="RUN", type=PATH)
@click.option(
    "--events",
    metavar="[NAME=]FILE",
    multiple=True,
    help="New events. NAME is their source or target, where the file cannot tell. Repeatable.",
)
@click.option("--meta", metavar="[NAME=]FILE", multiple=True, help="New or changed items, as for prepare. Repeatable.")
@click.option("--vectors", metavar="[NAME=]FILE", multiple=True, help="Your vectors of those items. Repeatable.")
@click.option("--encoder", metavar="NAME|FOLDER", help="The model that made the dataset's vectors, to make theirs.")
@click.option("--out", type=PATH, required=True, help="A new folder for the updated run.")
@reading_options
@reopening_options
def update(folder: Path, out: Path, data: Path | None, recipe: Path | None, device: str, **options: Any) -> None:
    """Take new events, users and items into a run, without training.

    It writes a new run, and leaves RUN as it is. Files are read as the run's dataset was, unless an option says
    otherwise. Events that the run has already count once.
    """
    from cdrec.cli.show_run import print_update
    from cdrec.data.prepare.job import resolve_additions
    from cdrec.runs.loading import load_model
    from cdrec.runs.stored import Run
    from cdrec.serving.updates import update_run

    additions = resolve_additions(options)
    require_unused(out)
    print_update(update_run(load_model(Run.load(folder), data, recipe, device), additions, out))
    note(f"Wrote {out}")
