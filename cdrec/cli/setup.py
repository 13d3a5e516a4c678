"""`cdrec demo` and `doctor`."""

from itertools import count
from pathlib import Path

import click

from cdrec.cli.options import PATH, json_option
from cdrec.console import Command, print_json, print_table
from cdrec.runs.script import device_option


@click.command(cls=Command)
@click.option("--out", type=PATH, help="A new folder.  [default: demo, or else demo-2, demo-3, ...]")
@device_option
def demo(out: Path | None, device: str) -> None:
    """Run the whole job, offline, on synthetic data."""
    from cdrec.study.demo import run_demo

    folders = (Path("demo" if number == 1 else f"demo-{number}") for number in count(1))
    run_demo(out or next(folder for folder in folders if not folder.exists()), device)


@click.command(cls=Command)
@device_option
@json_option
def doctor(device: str, as_json: bool) -> None:
    """Show versions, the device, and which kernel will run."""
    from cdrec.runs.environment import diagnose

    facts = diagnose(device)
    if as_json:
        print_json(facts)
    else:
        print_table("This installation", ["", ""], facts.items(), text_columns=2)
