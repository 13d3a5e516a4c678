"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cdrec.runs.script import device_option

if TYPE_CHECKING:
    from cdrec.data.readers.events import ReadSettings

PATH = click.Path(path_type=Path)
_ROLES = ("user", "item", "time", "rating", "text", "domain")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
raw_help = "The folder of a PAIR's raw files.  [default: ~/.cache/cdrec/raw]"


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    helps = {
        "user": "The user's column, if its name is unusual: a name, two separated by a comma, or a number from 1.",
        "time": "Likewise; `none` ignores times.",
    }
    options = [click.option(f"--{role}-column", metavar="NAME", help=helps.get(role, "Likewise.")) for role in _ROLES]
    options += [
        click.option("--date-format", metavar="FORMAT", help="How ambiguous dates are written, such as %d/%m/%Y."),
        click.option("--skip-broken", is_flag=True, help="Skip and count lines that cannot be read."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def reopening_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--recipe", type=PATH, help="The recipe, if it is your own.")(device_option(command))
    return click.option("--data", type=PATH, help="The dataset, if it has moved.")(command)


def take_read_settings(options: dict[str, Any]) -> ReadSettings:
    """Remove the values of `reading_options` from a command's options."""
    from cdrec.data.readers.events import ReadSettings

    columns = {role: name for role in _ROLES if (name := options.pop(f"{role}_column"))}
    return ReadSettings(columns, options.pop("date_format"), options.pop("skip_broken"))
