"""What the terminal shows: results on stdout; progress, notes and errors on stderr."""

import io
import json
import logging
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import click
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from cdrec.errors import CdrecError
from cdrec.progress import Show, display
from cdrec.spelling import printable

# Ids, paths and run names pass through these, so nothing is read as markup.
_console = partial(Console, markup=False, emoji=False, highlight=False)
_PIPE_WIDTH = 200


class Command(click.Command):
    """A command that ends in one message, not a traceback, on bad input or a failing disk."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a repeated option, of which click would keep only the last value."""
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
        with plain_errors(), _library_output():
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


def note(message: str) -> None:
    click.echo(message, err=True)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note("\n".join(map(printable, self.format(record).split("\n"))))


@contextmanager
def _library_output() -> Iterator[None]:
    """Print what the library logs, and in a terminal show its progress as bars."""
    library = logging.getLogger("cdrec")
    with ExitStack() as stack:
        stack.callback(library.setLevel, library.level)
        library.setLevel(logging.INFO)
        library.addHandler(handler := _NoteHandler())
        stack.callback(library.removeHandler, handler)
        if _console(stderr=True).is_terminal:
            stack.enter_context(display.set(_bar))
        yield


@contextmanager
def _bar(label: str, total: float | None) -> Iterator[Show]:
    label_column, status_column = (
        TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[status]}")
    )
    columns = (label_column, BarColumn(20), TimeElapsedColumn(), status_column)
    with Progress(*columns, console=_console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total, status="")
        yield lambda done, status: bar.update(task, completed=done, status=status)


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
