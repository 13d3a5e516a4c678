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
@click.option("--similar-to", metavar="ID", multiple=True, help="List the items that are like this one. Repeatable.")
@click.option(
    "--item-domain", metavar="NAME", help="Whose id --similar-to is, if several domains use it.  [default: --domain]"
)
@click.option(
    "--date-format", metavar="FORMAT", help="How the history's ambiguous dates are written, such as %d/%m/%Y."
)
@encoding_option
@click.option("-k", "--k", type=click.IntRange(1, 10**8), default=10, show_default=True, help="The length of a list.")
@click.option(
    "--allowed", type=PATH, help="Recommend only these items: an id on each line, or a table with an item column."
)
@click.option(
    "--exclude", metavar="ID|FILE", multiple=True, help="Leave out this item, or those in a file. Repeatable."
)
@click.option(
    "--where",
    metavar="NAME=VALUE",
    multiple=True,
    help="Only items with this category or attribute, as in brand=Acme. Repeat a name for either value.",
)
@click.option(
    "--on-unknown",
    type=click.Choice(["popular", "error"], case_sensitive=False),
    help="What an unknown id or an empty history gives.  [default: popular items; an error for --similar-to]",
)
@domain_option
@click.option(
    "--explain", is_flag=True, help="Show which of the user's items, or of PGPRec's prompts, are behind the list."
)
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
    similar_to: tuple[str, ...],
    item_domain: str | None,
    date_format: str | None,
    encoding: str | None,
    k: int,
    allowed: Path | None,
    exclude: tuple[str, ...],
    where: tuple[str, ...],
    on_unknown: str | None,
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
    """List the best items that a user has not had, or those that are like an item.

    A user whom the model knows nothing about gets what is popular lately, marked as such. Train with --final for a
    model that has learnt from every row.
    """
    if sum(map(bool, (users, everyone, items, history, similar_to))) != 1:
        raise click.UsageError("Give one of --user, --all, --item, --history and --similar-to.")
    if (explain or as_evaluated) if similar_to else item_domain:
        raise click.UsageError("--item-domain needs --similar-to, which takes neither --explain nor --as-evaluated.")
    if not out and (everyone or format_name):
        raise click.UsageError("--all and --format need --out FILE, such as lists.csv, lists.parquet or lists.trec.")
    if out and (explain or as_json):
        raise click.UsageError("--explain and --json print their answer, so leave out --out.")
    import pandas as pd

    from cdrec.cli.show_run import print_lists
    from cdrec.data.readers.items import listed_ids
    from cdrec.runs.stored import Run
    from cdrec.serving.catalogue import ItemFilter
    from cdrec.serving.output import format_of, write_lists
    from cdrec.serving.reasons import reasons as reasons_of
    from cdrec.serving.recommender import Recommender
    from cdrec.serving.similar import SimilarItems

    format_name = format_of(out, format_name) if out else ""
    attributes = _attributes(where)
    recommender = Recommender.of(Run.load(folder), data, recipe, device)
    excluded = [each for given in exclude for each in recommender.catalogue.ids_in(given, encoding)]
    chosen = ItemFilter(allowed, excluded or None, attributes, encoding)
    if similar_to:
        similar = SimilarItems(recommender, domain)
        blocks = iter([similar(listed_ids(similar_to), item_domain, k, chosen, must_know=on_unknown != "popular")])
    else:
        if as_evaluated is None and format_name == "trec" and not (recommender.run.is_final or items or history):
            as_evaluated = True
            note("A TREC run is for scoring, so these are the evaluated lists, which can hold the users' test items.")
        request = recommender.request(
            domain,
            users or None,
            items or history,
            as_evaluated=bool(as_evaluated),
            must_know=on_unknown == "error",
            date_format=date_format,
            encoding=encoding,
        )
        blocks = recommender.lists(request, k, chosen)
    if out:
        write_lists(blocks, out, format_name)
        return note(f"Wrote {out}")
    lists = pd.concat(blocks)
    reasons = reasons_of(recommender, request, lists) if explain else None
    if as_json:
        tables = {"recommendations": lists} | ({} if reasons is None else {"reasons": reasons})
        print_json({name: table.to_dict("records") for name, table in tables.items()})
    else:
        print_lists(lists, reasons)


def _attributes(conditions: tuple[str, ...]) -> dict[str, list[str]]:
    attributes: dict[str, list[str]] = {}
    for condition in conditions:
        name, _, value = condition.partition("=")
        if not (name.strip() and value.strip()):
            raise click.UsageError(f"--where takes NAME=VALUE, as in brand=Acme, not {condition!r}.")
        attributes.setdefault(name.strip().casefold(), []).append(value)
    return attributes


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
