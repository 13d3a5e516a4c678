"""`cdrec prepare`."""

from pathlib import Path
from typing import Any, get_type_hints

import click

from cdrec.cli.options import PATH, given_options, raw_help, reading_options, segments_option
from cdrec.cli.terminal import Command, note
from cdrec.data.protocols import split_summaries
from cdrec.data.settings import PrepareSettings
from cdrec.folders import require_unused
from cdrec.spelling import flag_of


def _setting(name: str, help: str) -> Any:
    """The option for a field of `PrepareSettings`, with that field's type and default."""
    kind = get_type_hints(PrepareSettings)[name]
    if kind is bool:
        return click.option(flag_of(name), is_flag=True, help=help)
    choices = PrepareSettings.choices(name)
    parser = click.Choice(choices, case_sensitive=False) if choices else int if kind is int else float
    return click.option(
        flag_of(name), type=parser, default=getattr(PrepareSettings, name), show_default=True, help=help
    )


@click.command(cls=Command)
@click.argument("pair", required=False)
@click.option(
    "--source",
    metavar="[NAME=]FILE",
    multiple=True,
    help="Events of a domain that lends knowledge, named after its file by default. Repeatable.",
)
@click.option("--target", type=PATH, help="Events of the domain to recommend in.")
@click.option("--out", type=PATH, required=True, help="A new folder for the dataset.")
@click.option(
    "--meta",
    metavar="[NAME=]FILE",
    multiple=True,
    help="Amazon product metadata, or any table of items with titles, text and attributes. NAME is the source or "
    "target that it describes, where ids cannot tell. Repeatable.",
)
@click.option("--vectors", metavar="[NAME=]FILE", multiple=True, help="A table of items and your vectors. Repeatable.")
@click.option("--encoder", metavar="NAME|FOLDER", help="A sentence-transformers model, to make vectors of items' text.")
@_setting(
    "new_items",
    "Which described items without events join the target's catalogue. auto: those of a table of the target's items, "
    "and none of Amazon's files.",
)
@click.option(
    "--links", type=PATH, multiple=True, help="A table of item, related_item and optionally relation. Repeatable."
)
@click.option("--titles", type=PATH, multiple=True, help="A table of item and title, for recommendations. Repeatable.")
@segments_option
@click.option("--raw", type=PATH, help=raw_help)
@click.option("--no-meta", is_flag=True, help="Leave out a PAIR's metadata, and with it the item links.")
@click.option("--name", help="The dataset's name in reports.  [default: from the file names]")
@_setting("users", "Keep every user, or only those with events in both domains.")
@_setting(
    "split",
    " ".join(["auto: temporal where the target has times, else random.", *split_summaries()]),
)
@_setting(
    "cold_share",
    "The share that cold-user or cold-item holds out: half for validation, half for test.",
)
@_setting("window_days", "The length of a window.")
@_setting("min_window", "Drop windows with fewer rows of either domain.")
@_setting("split_source", "Hold out source rows too, for models that score both domains.")
@click.option("--source-test", type=PATH, help="The source's test rows, where the split is given.")
@click.option("--target-test", type=PATH, help="The target's test rows.")
@click.option("--target-valid", type=PATH, help="The target's validation rows.  [default: cut from its training rows]")
@_setting("repeats", "Keep only the first of a user's events on an item, or keep all and recommend items again.")
@_setting("min_rating", "Drop lower ratings, and rows without one, from files that have ratings.")
@_setting("min_item", "Drop items with fewer rows in their domain.")
@_setting("min_user", "Then drop a user's rows in a domain where there are fewer.")
@_setting("core", "Repeat those filters until they remove nothing.")
@_setting("item_ids", "Whether an id means the same product in a source and the target.")
@_setting("keep_cross_listed", "Keep source rows that are, or may be, copies of target rows. Copies leak answers.")
@_setting(
    "remove_cross_listed", "Remove every source row whose user has that id or its twin in the target, at any time."
)
@_setting("keep_review_copies", "Keep one review's copies across a product's variants. They leak too.")
@_setting("ties", "Order events of equal time by a hash, or as in the files, source first.")
@_setting("seed", "Seed of the split, of ties and of sampled negatives.")
@click.option("--target-domain", metavar="VALUE", help="For one file with a domain column: the target's value.")
@click.option(
    "--source-domain", metavar="VALUE", multiple=True, help="A source's value. Repeatable.  [default: all others]"
)
@reading_options
def prepare(out: Path, **options: Any) -> None:
    """Turn raw files into a dataset of a target and any number of sources.

    Give --target and any --source: Amazon reviews or ratings of any edition, or your own tables as text, JSON,
    Parquet, Feather or xlsx, packed or not. Or give a PAIR, such as sport-phone or the path of a definition, after
    `cdrec download`. Options override a PAIR's settings. PAIR can also be a folder released with C2DSR.
    """
    from cdrec.cli.show_data import print_account
    from cdrec.data.prepare.job import PrepareJob

    require_unused(out)
    dataset = PrepareJob.resolve(given_options(options)).run()
    dataset.save(out)
    print_account(dataset)
    note(f"Wrote {out}")
