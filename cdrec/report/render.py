"""Show a report in the terminal, and write it as JSON, Markdown, LaTeX and one self-contained HTML page."""

import base64
from dataclasses import asdict
from pathlib import Path

import click
import jinja2

from cdrec import __version__
from cdrec.console import print_table, printable
from cdrec.report import escaping, prose, tables
from cdrec.report.figures import VERDICT_COLOURS, intervals_svg
from cdrec.report.report import Report, distinct
from cdrec.storage import new_folder, write_json

FORMAT_VERSION = 1


def print_report(report: Report) -> None:
    """Differences are shown for all users. The files have the cold and regular ones too."""
    for domain in distinct(report.scores, "domain"):
        for table in (tables.accuracy_table(report, domain), *tables.difference_tables(report, domain, brief=True)):
            rows = [[cell.text for cell in row] for row in table.rows]
            print_table(table.title, table.header, rows, table.text_columns, table.legend)
    for caveat in prose.caveats(report):
        click.echo(printable(f"Note: {caveat}"))


def write_report(report: Report, out: Path) -> None:
    sections: list[dict] = [
        {
            "accuracy": tables.accuracy_table(report, domain),
            "plot": base64.b64encode(intervals_svg(report, domain) or b"").decode(),
            "differences": tables.difference_tables(report, domain),
        }
        for domain in distinct(report.scores, "domain")
    ]
    words = {"findings": prose.findings(report), "caveats": prose.caveats(report), "method": prose.method(report)}
    background = tables.background_tables(report)
    context = words | {
        "title": report.title,
        "protocol": report.protocol,
        "sections": sections,
        "background": background,
        "tables": [table for section in sections for table in (section["accuracy"], *section["differences"])]
        + background,
        "colours": VERDICT_COLOURS,
        "version": __version__,
    }
    with new_folder(out) as folder:
        write_json(folder / "report.json", {"format_version": FORMAT_VERSION} | asdict(report) | words)
        for suffix in ("html", "md", "tex"):
            (folder / f"report.{suffix}").write_text(
                _template(suffix).render(context), encoding="utf-8", errors="replace"
            )


def _template(suffix: str) -> jinja2.Template:
    """Every value that a template prints is escaped for its format."""
    escape = {"md": escaping.markdown, "tex": escaping.latex}.get(suffix)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cdrec.report"),
        autoescape=escape is None,
        finalize=(lambda value: escape(str(value))) if escape else None,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Jinja's usual braces would clash with LaTeX's and CSS's.
        variable_start_string="<<",
        variable_end_string=">>",
        block_start_string="<%",
        block_end_string="%>",
        comment_start_string="<#",
        comment_end_string="#>",
    )
    return environment.get_template(f"report.{suffix}.jinja")
