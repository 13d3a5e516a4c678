"""What the terminal shows: results on stdout; progress, notes and errors on stderr."""

import io
import json
import re
import sys
import textwrap
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import click
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from cdrec.errors import CdrecError

# Ids, paths and run names pass through these, so nothing is read as markup.
_console = partial(Console, markup=False, emoji=False, highlight=False)
_PIPE_WIDTH = 200
_SECONDS_BETWEEN_LOG_LINES = 20


class Command(click.Command):
    """A command that ends in one message, not a traceback, on bad input or a failing disk."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click would keep the last value of a repeated option, and lose the others in silence."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count == 1 or not isinstance(option, click.Option) or option.multiple:
                continue
            if option.secondary_opts or not option.is_flag:
                names = "/".join(option.opts[:1] + option.secondary_opts)
                raise click.UsageError(f"{names} is given {count} times, and takes one value.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # for names that the terminal's encoding lacks
        with plain_errors():
            return super().invoke(ctx)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly on `| head`
    except (CdrecError, OSError) as error:
        lines = [str(error), *(f"  {detail}" for detail in getattr(error, "__notes__", ()))]
        raise click.ClickException("\n".join(map(printable, lines))) from error


def reported(error: Exception) -> str:
    """One line about an error that the work survives. An unexpected one also prints its traceback."""
    if isinstance(error, CdrecError):
        return str(error)
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


def note(message: str) -> None:
    click.echo(message, err=True)


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float, str], None]]:
    """Show a bar, or in a log a line now and then, and yield the function that sets its position and status."""
    console = _console(stderr=True)
    label_column, status_column = (
        TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[status]}")
    )
    columns = (label_column, BarColumn(20), TimeElapsedColumn(), status_column)
    # A bar replaces sys.stdout while it shows, which overlapping threads would not undo in order.
    is_shown = console.is_terminal and threading.current_thread() is threading.main_thread()
    with Progress(*columns, console=console, transient=True, disable=not is_shown, refresh_per_second=4) as bar:
        task, logged = bar.add_task(label, total=total, status=""), time.monotonic()

        def show(done: float, status: str) -> None:
            nonlocal logged
            bar.update(task, completed=done, status=status)
            if bar.disable and status and time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
                logged = time.monotonic()
                note(f"{label}: {status}")

        yield show


def printable(text: str) -> str:
    """An id or a name cannot send control codes to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1, legend: str = ""
) -> None:
    """Print rows whose first `text_columns` cells are words and whose others are figures."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in rows]
    console = _console()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    widths = [max((len(row[index]) for row in cells), default=1) for index in range(len(header))]
    # A narrow terminal should wrap headings and lose padding before it breaks a figure.
    roomy = sum(max(len(name), width) + 2 for name, width in zip(header, widths, strict=True)) <= console.width
    columns = [
        Column(
            name if roomy else textwrap.fill(name, max(width, 1), break_long_words=False),
            justify="left" if index < text_columns else "right",
            overflow="fold",
        )
        for index, (name, width) in enumerate(zip(header, widths, strict=True))
    ]
    table = Table(
        *columns,
        box=SIMPLE_HEAD,
        padding=(0, int(roomy), 0, 0),
        show_edge=False,
        pad_edge=False,
        show_header=any(header),
    )
    for row in cells:
        table.add_row(*row)
    console.print(printable(title), style="bold")
    console.print(table)
    if legend:
        console.print(printable(legend), style="dim")
    console.print()


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))
