"""Write a document as Markdown, LaTeX and one self-contained HTML page."""

import base64
import io
import re
from pathlib import Path

import jinja2

from cdrec import __version__
from cdrec.report import escaping
from cdrec.report.document import Document, Plot, Table
from cdrec.report.style import VERDICT_COLOURS, plot_style
from cdrec.storage import write_json

FORMAT_VERSION = 1
_NAME_LENGTH = 80
PARTS = r"figures/\d+\.(pdf|svg)|tables/\d+-[a-z0-9-]*\.tex"


def write_document(document: Document, record: dict[str, object], folder: Path) -> None:
    """Write a document in every format, with its figures, and the `record` that it shows as report.json."""
    words = {"findings": document.findings, "caveats": document.caveats, "method": document.method}
    write_json(folder / "report.json", {"format_version": FORMAT_VERSION} | record | words)
    plots = [block for section in document.sections for block in section.blocks if isinstance(block, Plot)]
    numbers = {plot: number for number, plot in enumerate(plots, 1)}
    embedded = {plot: _write_plot(plot, folder / "figures" / str(number)) for plot, number in numbers.items()}
    context = vars(document) | {"numbers": numbers, "embedded": embedded, "colours": VERDICT_COLOURS}
    for suffix in ("html", "md", "tex"):
        text = _template(suffix).render(context, version=__version__)
        (folder / f"report.{suffix}").write_text(text, encoding="utf-8", errors="replace")
    tables = [block for section in document.sections for block in section.blocks if isinstance(block, Table)]
    _write_tabulars(tables, folder / "tables")


def _write_tabulars(tables: list[Table], folder: Path) -> None:
    """Write each table as a bare `tabular`, to be input into a paper."""
    folder.mkdir(exist_ok=True)
    template = _template("tex", "tabular")
    for number, table in enumerate(tables, 1):
        name = "-".join(re.findall("[a-z0-9]+", table.title.lower()))[:_NAME_LENGTH]
        text = template.render(block=table, rows=table.rows)
        (folder / f"{number:02}-{name}.tex").write_text(text, encoding="utf-8", errors="replace")


def _write_plot(plot: Plot, stem: Path) -> str:
    """Save a plot as PDF and SVG, and return the SVG in base 64."""
    stem.parent.mkdir(exist_ok=True)
    with plot_style():
        plot.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
        plot.figure.set_layout_engine("none")  # laying out again would take as long as drawing
        plot.figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
    stem.with_suffix(".svg").write_bytes(svg.getvalue())
    return base64.b64encode(svg.getvalue()).decode()


def _template(suffix: str, name: str = "report") -> jinja2.Template:
    """The Jinja template of a format, which escapes every value that it prints."""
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
    return environment.get_template(f"{name}.{suffix}.jinja")
