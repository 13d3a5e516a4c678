"""A report as terminal tables."""

from collections.abc import Iterable

import click

from cdrec.cli.terminal import print_table
from cdrec.report.document import Table
from cdrec.spelling import printable


def print_tables(tables: Iterable[Table], notes: Iterable[str]) -> None:
    for table in tables:
        rows = [[cell.text for cell in row] for row in table.rows]
        print_table(table.title, table.header, rows, table.text_columns, table.legend)
    for line in notes:
        click.echo(printable(f"Note: {line}"))
