"""Options that several commands share."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from cdrec.data.readers.events import ReadSettings
    from cdrec.workers.executors import Workers

PATH = click.Path(path_type=Path)
_COLUMNS = {
    "user": "The user's column, if it is not found: a name or a number from 1, or for files that differ, several.",
    "item": "Likewise; `2-` reads lines of the form 'user item item ...'.",
    "time": "Likewise; `none` ignores this or any column below.",
    "rating": "Likewise.",
    "text": "The review's text, by which its copies are found.",
    "domain": "The domain, in a file of both.",
    "event": "The kind of event, such as view or purchase.",
    "label": "A label, of which 0, -1 and false are no positives.",
    "quantity": "A quantity or an amount, which is negative for a return.",
    "return": "A flag or a status that marks returns.",
}

data_option = click.option(
    "--data", required=True, type=click.Path(path_type=Path), help="A folder written by `cdrec prepare`."
)
device_option = click.option(
    "--device", default="auto", show_default=True, help="cpu, cuda or cuda:N. auto takes the GPU when there is one."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
encoding_option = click.option(
    "--encoding", metavar="NAME", help="Of the text files, such as cp1251.  [default: detected]"
)
segments_option = click.option(
    "--segments", type=PATH, help="A table of user and segment. Results are also given for each segment."
)
raw_help = "The folder of a PAIR's raw files.  [default: ~/.cache/cdrec/raw]"


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [click.option(f"--{role}-column", metavar="NAME", help=text) for role, text in _COLUMNS.items()]
    options += [
        click.option(
            "--goal",
            metavar="KIND[,KIND]",
            multiple=True,
            help="The kinds of events to recommend for, or `all`. Other kinds become sources.",
        ),
        encoding_option,
        click.option("--date-format", metavar="FORMAT", help="How ambiguous dates are written, such as %d/%m/%Y."),
        click.option("--skip-broken", is_flag=True, help="Skip and count lines that cannot be read."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def reopening_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--recipe", type=PATH, help="The recipe, if it is your own.")(device_option(command))
    return click.option("--data", type=PATH, help="The dataset of a run of format 1, if it has moved.")(command)


def take_read_settings(options: dict[str, Any]) -> ReadSettings:
    """Remove the values of `reading_options` from a command's options."""
    from cdrec.data.readers.events import ReadSettings, take_columns

    others = {name: options.pop(name) for name in ("date_format", "skip_broken", "encoding", "goal")}
    return ReadSettings(take_columns(options), **others)


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, without those that stand at their defaults."""
    source_of = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if source_of(name) != click.core.ParameterSource.DEFAULT}


def worker_options(at_once: str) -> list[click.Option]:
    """The options that send runs to other processes. `at_once` is the default of --workers, in words."""
    count = click.IntRange(1, 1024)
    return [
        click.Option(["--workers"], type=count, help=f"Runs at once.  [default: {at_once}]"),
        click.Option(["--threads"], type=count, help="Threads of a run.  [default: its share of the cores]"),
        click.Option(
            ["--ray"],
            metavar="[ADDRESS]",
            is_flag=False,
            flag_value="auto",
            help="Run on a Ray cluster: the one this machine is in, or that at HOST:PORT.",
        ),
    ]


def take_workers(options: dict[str, Any], device: str, but: Collection[str] = ()) -> Workers:
    """Remove the values of `worker_options` from a command's options, `but` those that mean something else there."""
    from cdrec.workers.executors import Workers

    return Workers(device, *(None if name in but else options.pop(name) for name in ("workers", "threads", "ray")))


def kernel_option() -> click.Option:
    def choose(context: click.Context, option: click.Parameter, library: str | None) -> None:
        if library:
            from cdrec.graph.backend import using_kernel

            context.with_resource(using_kernel(library))

    return click.Option(
        ["--kernel"],
        type=click.Choice(["dgl", "torch"], case_sensitive=False),
        callback=choose,
        expose_value=False,
        help="What sums over a graph: DGL's update_all, or torch, which is quicker.  [default: dgl]",
    )
