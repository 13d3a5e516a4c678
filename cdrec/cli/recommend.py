"""`cdrec recommend` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cdrec.cli.options import PATH, encoding_option, json_option, reopening_options
from cdrec.cli.terminal import Command, note, print_json
from cdrec.folders import require_unused

if TYPE_CHECKING:
    from cdrec.data.history import Domain

domain_option = click.option(
    "--domain",
    type=click.Choice(["target", "source"], case_sensitive=False),
    default="target",
    show_default=True,
    help="The items' domain.",
)


@click.command(cls=Command)
@click.argument("folder", metavar="RUN", type=PATH)
@click.option("--user", "users", metavar="ID", multiple=True, help="A user of the dataset. Repeatable.")
@click.option("--all", "everyone", is_flag=True, help="Every user of the dataset. Needs --out.")
@click.option(
    "--item", "items", metavar="ID", multiple=True, help="An item of a new user, the oldest first. Repeatable."
)
@click.option("--history", type=PATH, help="New users' events: a table of item, and optionally user, domain and time.")
@click.option(
    "--date-format", metavar="FORMAT", help="How the history's ambiguous dates are written, such as %d/%m/%Y."
)
@encoding_option
@click.option("-k", "--k", type=click.IntRange(1, 10**8), default=10, show_default=True, help="The length of a list.")
@click.option(
    "--allowed", type=PATH, help="Recommend only these items: an id on each line, or a table with an item column."
)
@domain_option
@click.option("--explain", is_flag=True, help="Show PGPRec's prompts, or the history items behind a walk's list.")
@click.option(
    "--as-evaluated/--no-as-evaluated",
    default=None,
    help="Give the lists behind the test metrics, which can hold test items.  [default: for a TREC run only]",
)
@click.option("--out", type=PATH, help="Write the lists to this new .csv, .parquet or .trec file.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["csv", "parquet", "trec"], case_sensitive=False),
    help="Of --out, whatever its name.",
)
@reopening_options
@json_option
def recommend(
    folder: Path,
    users: tuple[str, ...],
    everyone: bool,
    items: tuple[str, ...],
    history: Path | None,
    date_format: str | None,
    encoding: str | None,
    k: int,
    allowed: Path | None,
    domain: Domain,
    explain: bool,
    as_evaluated: bool | None,
    out: Path | None,
    format_name: str | None,
    data: Path | None,
    recipe: Path | None,
    device: str,
    as_json: bool,
) -> None:
    """List the best items that a user has not had.

    A user whom the model knows nothing about gets the popular items, marked as such. Train with --final for a model
    that has learnt from every row.
    """
    if sum(map(bool, (users, everyone, items, history))) != 1:
        raise click.UsageError("Give one of --user, --all, --item and --history.")
    if not out and (everyone or format_name):
        raise click.UsageError("--all and --format need --out FILE, such as lists.csv, lists.parquet or lists.trec.")
    if out and (explain or as_json):
        raise click.UsageError("--explain and --json print their answer, so leave out --out.")
    import pandas as pd

    from cdrec.cli.show_run import print_lists
    from cdrec.data.readers.items import read_items
    from cdrec.runs.stored import Run
    from cdrec.serving.output import format_of, write_lists
    from cdrec.serving.recommender import Recommender

    format_name = format_of(out, format_name) if out else ""
    recommender = Recommender.of(Run.load(folder), data, recipe, device)
    if as_evaluated is None and format_name == "trec" and not (recommender.run.is_final or items or history):
        as_evaluated = True
        note("A TREC run is for scoring, so these are the evaluated lists, which can hold the users' test items.")
    request = recommender.request(domain, users or None, items or history, date_format, bool(as_evaluated), encoding)
    blocks = recommender.lists(request, k, allowed and read_items(allowed, encoding))
    if out:
        write_lists(blocks, out, format_name)
        return note(f"Wrote {out}")
    lists = pd.concat(blocks)
    reasons = recommender.reasons(request, lists) if explain else None
    if as_json:
        tables = {"recommendations": lists} | ({} if reasons is None else {"reasons": reasons})
        print_json({name: table.to_dict("records") for name, table in tables.items()})
    else:
        print_lists(lists, reasons)


@click.command(cls=Command)
@click.argument("folder", metavar="RUN", type=PATH)
@click.option("--out", type=PATH, required=True, help="A new folder for the users' table and the items'.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["parquet", "csv"], case_sensitive=False),
    default="parquet",
    show_default=True,
    help="Of the tables.",
)
@domain_option
@reopening_options
def export(
    folder: Path, out: Path, format_name: str, domain: Domain, data: Path | None, recipe: Path | None, device: str
) -> None:
    """Write the users' and the items' vectors, with their ids.

    The dot product of two is the model's score. Models that score in another way have no vectors.
    """
    from cdrec.runs.stored import Run
    from cdrec.serving.output import write_vectors
    from cdrec.serving.recommender import Recommender

    require_unused(out)
    write_vectors(Recommender.of(Run.load(folder), data, recipe, device).vectors(domain), out, format_name)
    note(f"Wrote users.{format_name} and items.{format_name} in {out}")
