"""`cdrec download`, `inspect` and `audit`."""

from pathlib import Path
from typing import Any

import click

from cdrec.cli.options import PATH, json_option, raw_help, reading_options, take_read_settings
from cdrec.cli.terminal import Command, note, print_json
from cdrec.data.pairs import default_raw_folder, load_pair


@click.command(cls=Command)
@click.argument("pair")
@click.option("--raw", "--out", type=PATH, help=raw_help)
@click.option("--base-url", metavar="URL", help="A mirror that holds the same file names.")
@click.option("--no-meta", is_flag=True, help="Leave out the metadata.")
@click.option("--sequential", is_flag=True, help="Also fetch the source's metadata, for --split next-item or windows.")
def download(pair: str, raw: Path | None, base_url: str | None, no_meta: bool, sequential: bool) -> None:
    """Fetch the raw files of a dataset pair.

    PAIR is elec-phone, sport-cloth, sport-phone, elec-cloth, food-kitchen, movie-book, one of them reversed, or the
    path of a definition. Files that are already there are kept, and an interrupted download resumes.
    """
    from cdrec.data.download import download_pair

    definition = load_pair(pair)
    options = f" --raw {raw}" * bool(raw) + " --no-meta" * no_meta
    if sequential and not definition.is_sequential:
        definition = definition.changed(split="next-item")
        options = f"{options} --split next-item"
    download_pair(definition, raw or default_raw_folder(), base_url, metadata=not no_meta)
    note(f"Next: cdrec prepare {pair}{options} --out DATA")


@click.command(cls=Command)
@click.argument("file", type=PATH)
@json_option
@reading_options
def inspect(file: Path, as_json: bool, **options: Any) -> None:
    """Say what a raw file, or a folder in C2DSR's layout, is, and count what it holds."""
    from cdrec.cli.show_data import print_file
    from cdrec.data.inspection import inspect_file

    facts = inspect_file(file, take_read_settings(options))
    if as_json:
        print_json(facts)
    else:
        print_file(str(file), facts)


@click.command(cls=Command)
@click.argument("data", type=PATH)
@json_option
def audit(data: Path, as_json: bool) -> None:
    """Show a dataset's sizes, overlap, cold users and leaks."""
    from cdrec.cli.show_data import print_audit
    from cdrec.data.audit import audit as audit_dataset
    from cdrec.data.dataset import Dataset

    facts = audit_dataset(Dataset.load(data))
    if as_json:
        print_json(facts)
    else:
        print_audit(facts)
