"""A study's accuracy tables, each under one protocol and over all datasets."""

from collections.abc import Sequence
from typing import NamedTuple

from cdrec.comparison.records import Report, distinct, where
from cdrec.data.history import Domain
from cdrec.evaluation.results import protocol_key, protocol_name
from cdrec.report.document import Cell, Table
from cdrec.report.prose import metric_title
from cdrec.report.study import Family, SplitSpread, StudyComparison, StudyReport
from cdrec.report.tables import interval_text, marks_legend, p_text, score_cell, verdict_cell
from cdrec.stats.family import Verdict

_MOST_COLUMNS = 8
ANSWERS: dict[Verdict, str] = {
    "better": "helped",
    "worse": "hurt",
    "equivalent": "within the margin",
    "inconclusive": "cannot tell",
}
UNCONTROLLED = "† Against another architecture or other settings, so the difference is not the source's alone."


class _Column(NamedTuple):
    """A column of scores: its heading, its dataset's report, and the scores of that report which it shows."""

    heading: str
    view: Report
    domain: Domain
    group: str
    metric: str


def score_tables(
    study: StudyReport,
    title: str,
    negatives: int | None,
    family: Family,
    names: list[str],
    reference: str,
    groups: Sequence[str] = ("all",),
) -> list[Table]:
    """Tables of mean scores, with a row for each model and a column for each dataset, user group and metric."""
    columns: list[_Column] = []
    for dataset in study.dataset_names:
        view = study.view(dataset, negatives, family, names)
        domains: list[Domain] = ["target"]
        if where(view.scores, model=reference, domain="source"):
            domains.append("source")
        for domain in domains:
            for group, metric in ((group, metric) for group in groups for metric in study.metrics):
                prefix = [dataset] * (len(study.datasets) > 1) + [domain] * (len(domains) > 1)
                heading = " ".join([*prefix, metric_title(metric), *[group] * (group != "all")])
                if group == "all" or where(view.scores, domain=domain, group=group):
                    columns.append(_Column(heading, view, domain, group, metric))
    legend = marks_legend(reference, study.scores) + study.label_key(names)
    if has_lead := family == "main" and len(names) > 1:
        legend += f" The last row is {reference} against the best of the others."
    tables = []
    width = len(study.metrics) * max(1, _MOST_COLUMNS // len(study.metrics))
    for start in range(0, len(columns), width):
        part = columns[start : start + width]
        rows = [[Cell(study.label(name)), *(_cell(name, column) for column in part)] for name in names]
        rows += [[Cell("Lead"), *(_lead(reference, column) for column in part)]] * has_lead
        header = ["Model", *(column.heading for column in part)]
        tables.append(Table(f"{title}, {protocol_name(negatives)}", header, rows, legend, len(header)))
    return tables


def _cell(name: str, column: _Column) -> Cell:
    _, view, domain, group, metric = column
    if where(view.scores, model=name, domain=domain, group=group, metric=metric):
        return score_cell(view, name, domain, group, metric)
    return Cell("" if where(view.models, model=name) else "failed")


def _lead(reference: str, column: _Column) -> Cell:
    """The reference's relative gain over the best of the other models."""
    scores = where(column.view.scores, domain=column.domain, group=column.group, metric=column.metric)
    means = {row["model"]: row["mean"] for row in scores}
    own = means.pop(reference, None)
    best = max(means.values(), default=0)
    return Cell(f"{own / best - 1:+.1%}" if best and own is not None else "")


def split_tables(study: StudyReport, negatives: int | None) -> list[Table]:
    """A table of the mean and spread over splits, for each dataset that has several."""
    legend = "Mean ± standard deviation over the splits. They share their rows, so they are not pooled in a test."
    tables = []
    spreads = where(study.over_splits, protocol=protocol_key(negatives))
    for group in distinct(row["group"] for row in study.datasets):
        if (splits := len(where(study.datasets, group=group))) > 1:
            rows = [
                [
                    Cell(study.label(name)),
                    *(_spread(where(spreads, dataset=group, model=name, metric=metric)) for metric in study.metrics),
                ]
                for name in study.names("main")
            ]
            title = f"{group} over {splits} splits, {protocol_name(negatives)}"
            tables.append(Table(title, ["Model", *map(metric_title, study.metrics)], rows, legend))
    return tables


def _spread(found: list[SplitSpread]) -> Cell:
    return Cell(f"{found[0]['mean']:.4f} ± {found[0]['split_sd']:.4f}" if found else "failed")


def pair_tables(study: StudyReport, negatives: int | None, family: Family) -> list[Table]:
    """A table for each metric that sets each model against the rival, or its target-only counterpart."""
    tables = []
    transfer = family == "transfer"
    pairs = where(study.comparisons, family=family, protocol=protocol_key(negatives), domain="target")
    margin = where(study.protocols, negatives=negatives)[0]["margin"]
    header = ["Dataset", "Model", "Target only" if transfer else "Rival", "All users", "Cold users", "Regular users"]
    header += ["95% interval", "p diff.", "Smallest margin"]
    first = int(len(study.datasets) == 1)
    for metric in distinct(row["metric"] for row in pairs):
        rows = []
        for row in where(pairs, metric=metric, group="all"):
            same = where(pairs, dataset=row["dataset"], model=row["model"], metric=metric)
            verdicts = [_pair_verdict(where(same, group=group), transfer) for group in ("all", "cold", "regular")]
            other = study.label(row["reference"]) + " †" * (transfer and not row["controlled"])
            figures = [interval_text(row), p_text(row["p_difference_holm"]), f"{row['smallest_margin']:.4f}"]
            rows.append(
                [*map(Cell, (row["dataset"], study.label(row["model"]), other)), *verdicts, *map(Cell, figures)][first:]
            )
        legend = f"The right side is the difference for all users. Margin: {margin}. p is Holm-corrected."
        if any("†" in row[2 - first].text for row in rows):
            legend += f" {UNCONTROLLED}"
        title = "With and without the source" if transfer else f"Against {study.rival}"
        title += f": {metric_title(metric)}, {protocol_name(negatives)}"
        tables.append(Table(title, header[first:], rows, legend, text_columns=6 - first))
    return tables


def _pair_verdict(rows: list[StudyComparison], transfer: bool) -> Cell:
    if not rows:
        return Cell("")
    (row,) = rows
    word = ANSWERS[row["verdict"]].replace(" the ", " ") if transfer else verdict_cell(row).text
    change = f" {row['difference'] / row['reference_mean']:+z.0%}" if row["reference_mean"] else ""
    return Cell(f"{word},{change}".rstrip(","), row["verdict"])
