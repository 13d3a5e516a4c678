"""`cdrec train` and `evaluate`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cdrec.cli.options import PATH, json_option, reopening_options, segments_option
from cdrec.cli.terminal import Command, note, plain_errors, print_json
from cdrec.cli.train import recipe_command
from cdrec.registry import summary_line
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.storage import new_file, write_table

if TYPE_CHECKING:
    from cdrec.data.history import Domain


class Recipes(click.Group):
    def __init__(self, *args: Any, command_for: Callable[[Recipe], click.Command], **options: Any) -> None:
        super().__init__(*args, **options)
        self.command_for = command_for

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(shipped_recipes())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        with plain_errors():
            return self.command_for(Recipe.load(cmd_name))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Models"):
            formatter.write_dl([(name, summary_line(path)) for name, path in shipped_recipes().items()])


@click.group(
    cls=Recipes,
    command_for=recipe_command,
    subcommand_metavar="MODEL --data DATA --out RUN [OPTIONS]",
    options_metavar="",
)
def train() -> None:
    """Train a model and rank the test cases.

    MODEL is a name below, or the path of a recipe of your own. `cdrec train MODEL --help` lists its options.
    """


@click.command(cls=Command)
@click.argument("folder", metavar="RUN", type=PATH)
@click.option(
    "--negatives", type=click.IntRange(1, 10**9), help="Rank among this many sampled items.  [default: all items]"
)
@click.option("-k", "--k", "cutoffs", type=click.IntRange(1, 10**8), multiple=True, help="A list length. Repeatable.")
@click.option(
    "--domain", type=click.Choice(["target", "source"]), default="target", help="For --json.  [default: target]"
)
@click.option(
    "--group",
    default="all",
    help="For --json: all, cold, regular, repeats, first_time, new_items or a segment.  [default: all]",
)
@segments_option
@click.option("--per-user", type=PATH, help="Also write each user's metrics to this new Parquet file.")
@reopening_options
@json_option
def evaluate(
    folder: Path,
    negatives: int | None,
    cutoffs: tuple[int, ...],
    domain: Domain,
    group: str,
    segments: Path | None,
    per_user: Path | None,
    data: Path | None,
    recipe: Path | None,
    device: str,
    as_json: bool,
) -> None:
    """Show a run's test metrics.

    The run's stored ranks answer full ranking and 99 or 999 negatives, for k up to 100. Anything else loads the
    model again.
    """
    from cdrec.cli.show_run import print_results
    from cdrec.evaluation.metrics import CUTOFFS
    from cdrec.evaluation.results import per_user_table
    from cdrec.runs.results import results_for
    from cdrec.runs.stored import Run

    run = Run.load(folder).with_segments(segments)
    results = results_for(run, negatives, max(cutoffs or CUTOFFS), data, recipe, device)
    if as_json:
        print_json(
            results.summary(domain, group, negatives, cutoffs or CUTOFFS)
            | ({"negatives": negatives} if negatives else {})
        )
    else:
        print_results(run, results, negatives, cutoffs or (10,))
    if per_user:
        with new_file(per_user) as file:
            write_table(file, per_user_table(results, negatives, cutoffs or (10,)))
        note(f"Wrote {per_user}")
