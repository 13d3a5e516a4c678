"""Lay out the comparison of runs on one dataset."""

from dataclasses import asdict
from pathlib import Path

from cdrec.comparison.records import Report, distinct, where
from cdrec.folders import new_folder
from cdrec.report import prose, tables
from cdrec.report.document import Document, Section, Table
from cdrec.report.intervals import interval_plots
from cdrec.report.render import write_document


def brief_report(report: Report) -> tuple[list[Table], list[str]]:
    """The tables and caveats for a terminal, with differences for all users only."""
    shown = [
        table
        for domain in distinct(row["domain"] for row in report.scores)
        for table in (
            tables.accuracy_table(report, domain),
            *tables.group_tables(report, domain),
            *tables.difference_tables(report, domain, brief=True),
        )
    ]
    return shown + tables.source_tables(where(report.source_effects, group="all")), prose.caveats(report)


def write_report(report: Report, out: Path) -> None:
    """Write a comparison to a new folder, as JSON, HTML, Markdown and LaTeX."""
    sections = [
        Section(
            f"The {domain} domain",
            [
                tables.accuracy_table(report, domain),
                *interval_plots(report, domain),
                *tables.group_tables(report, domain),
                *tables.difference_tables(report, domain),
            ],
        )
        for domain in distinct(row["domain"] for row in report.scores)
    ]
    if effects := tables.source_tables(report.source_effects):
        sections.insert(1, Section("The sources", [*effects]))
    if background := tables.background_tables(report):
        sections.append(Section("Background", [*background]))
    findings = prose.findings(report)
    caveats = prose.caveats(report)
    method = prose.method(f"Protocol: {report.protocol} on the test split.", report.margin)
    document = Document(report.title, f"Test results, {report.protocol}", findings, caveats, sections, method)
    with new_folder(out) as folder:
        write_document(document, asdict(report), folder)
