"""`cdrec tune`."""

import shlex
from pathlib import Path
from typing import Any

import click

from cdrec.cli.options import (
    PATH,
    data_option,
    device_option,
    given_options,
    kernel_option,
    take_workers,
    worker_options,
)
from cdrec.cli.runs import Recipes
from cdrec.cli.terminal import Command, print_table
from cdrec.cli.train import as_arguments, setting_options
from cdrec.runs.recipe import Recipe


def _tune_command(recipe: Recipe) -> click.Command:
    searched = "; ".join(f"{name} {values}" for name, values in recipe.search.items()) or "nothing"
    own = {setting.name for setting in recipe.settings.describe()}

    @click.command(
        recipe.name,
        cls=Command,
        help=f"{recipe.description}\n\nSearches {searched}. A setting that you give is fixed.",
        context_settings={"show_default": True},
    )
    @data_option
    @click.option("--out", required=True, type=PATH, help="A folder for tuning.json. The same command resumes in it.")
    @click.option("--trials", default=20, type=click.IntRange(1, 10_000), help="Settings to try in all.")
    @click.option("--seed", default=0, type=click.IntRange(0), help="Seed of the search and of each trial's training.")
    @click.option(
        "--search",
        "changes",
        multiple=True,
        metavar="NAME=VALUES",
        help="Search a setting over choices (layers=1,2,3) or a range (dropout=0:0.5, lr=1e-4:0.1:log). Repeatable.",
    )
    @device_option
    def command(data: Path, out: Path, trials: int, seed: int, changes: list[str], device: str, **values: Any) -> None:
        from cdrec.tuning.search import FILE, tune_in
        from cdrec.tuning.spaces import parse_changes, search_space
        from cdrec.tuning.trials import Search, best_trial

        workers = take_workers(values, device, but=own)
        fixed = given_options(values)
        search = Search(recipe, fixed, search_space(recipe, fixed, parse_changes(changes)), seed)
        found = tune_in(out, search, data, trials, workers)
        rows = [
            [
                trial["number"],
                "best" if trial is best_trial(found) else trial["state"],
                *map(trial["settings"].get, search.space),
                "" if trial["score"] is None else f"{trial['score']:.4f}",
            ]
            for trial in found
        ]
        print_table(f"Trials in {out / FILE}", ["Trial", "", *search.space, "Validation NDCG@10"], rows, text_columns=2)
        model = recipe.name if recipe.is_shipped else str(recipe.path)
        best = shlex.join([model, "--data", str(data), "--out", "RUN", *as_arguments(search.best(found))])
        click.echo(f"Train the best with: cdrec train {best}")

    command.params += [each for each in (*worker_options("one; on Ray, five"), kernel_option()) if each.name not in own]
    command.params += setting_options(recipe)
    return command


@click.group(
    cls=Recipes,
    command_for=_tune_command,
    subcommand_metavar="MODEL --data DATA --out DIR [OPTIONS]",
    options_metavar="",
)
def tune() -> None:
    """Search a model's settings on the validation data.

    MODEL is a name below, or the path of a recipe of your own. `cdrec tune MODEL --help` shows its search space.
    """
