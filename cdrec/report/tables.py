"""The tables of a comparison on one dataset."""

from collections.abc import Sequence
from typing import Final

from cdrec.comparison.records import (
    ComparisonRow,
    Report,
    Score,
    SourceEffect,
    TrainedSummary,
    distinct,
    has_facts,
    is_trained,
    where,
)
from cdrec.data.audit import DatasetFacts
from cdrec.data.history import DOMAINS, Domain
from cdrec.evaluation.results import USER_GROUPS
from cdrec.report.document import Cell, Table
from cdrec.report.prose import group_title, metric_title

_MARKS = {"better": "+", "worse": "-", None: ""}


def accuracy_table(report: Report, domain: Domain) -> Table:
    """A domain's mean scores, with a row for each model and a column for each user group and metric."""
    scores = [row for row in where(report.scores, domain=domain) if row["group"] in USER_GROUPS]
    models = distinct(row["model"] for row in scores)
    groups = distinct(row["group"] for row in scores)
    metrics = distinct(row["metric"] for row in scores)
    columns = [(group, metric) for group in groups for metric in metrics]
    rows = [
        [
            Cell(report.label(model)),
            *(score_cell(report, model, domain, group, metric) for group, metric in columns),
        ]
        for model in models
    ]
    sizes = ", ".join(f"{where(scores, group=group)[0]['users']:,} {group}" for group in groups)
    legend = f"Users: {sizes}. {marks_legend(report.reference, scores)}"
    header = ["Model", *(metric_title(metric) + ("" if group == "all" else f" {group}") for group, metric in columns)]
    return Table(
        f"Accuracy in the {domain} domain, {report.protocol}",
        header,
        rows,
        legend + report.label_key(models),
        text_columns=len(header),
    )


def group_tables(report: Report, domain: Domain) -> list[Table]:
    """The table of the scores of repeats, first-time cases, new items and segments, where there are any."""
    scores = [row for row in where(report.scores, domain=domain) if row["group"] not in USER_GROUPS]
    metrics = distinct(row["metric"] for row in scores)
    rows = [
        [
            *map(Cell, (group_title(group), f"{users:,}", report.label(model))),
            *(score_cell(report, model, domain, group, metric) for metric in metrics),
        ]
        for group, users, model in distinct((row["group"], row["users"], row["model"]) for row in scores)
    ]
    header = ["Group", "Users", "Model", *map(metric_title, metrics)]
    legend = f"{marks_legend(report.reference, scores)} Holm's correction spans all segments."
    return (
        [Table(f"Groups in the {domain} domain, {report.protocol}", header, rows, legend, len(header))] if rows else []
    )


def source_tables(effects: Sequence[SourceEffect]) -> list[Table]:
    """The table of what each source does to a model, where a report has the model with and without it."""
    header = ["Source", "Model", "Users", "Metric", "Effect", "Without", "Difference", "95% interval", "p diff."]
    rows = [
        [
            *map(Cell, (row["source"], row["model"], group_title(row["group"]), metric_title(row["metric"]))),
            Cell(row["effect"], row["verdict"]),
            *map(Cell, (f"{row['reference_mean']:.4f}", f"{row['difference']:+.4f}", interval_text(row))),
            Cell(p_text(row["p_difference_holm"])),
        ]
        for row in effects
    ]
    legend = "Each model against itself without the source. No effect means equivalent. p-values are Holm-corrected."
    return [Table("The effect of the sources", header, rows, legend, text_columns=5)] if rows else []


def marks_legend(reference: str, scores: Sequence[Score]) -> str:
    legend = f"Against {reference}: + significantly higher, - significantly lower, = equivalent, no mark inconclusive."
    return legend + " ± is the standard deviation over seeds." * any(score["seed_sd"] is not None for score in scores)


def score_cell(report: Report, model: str, domain: Domain, group: str, metric: str) -> Cell:
    """A model's mean and its spread over seeds, marked with its verdict and styled if it is first or second."""
    column = where(report.scores, domain=domain, group=group, metric=metric)
    (score,) = where(column, model=model)
    leaders = dict(
        zip(sorted({round(row["mean"], 4) for row in column}, reverse=True), ("best", "second"), strict=False)
    )
    spread = "" if score["seed_sd"] is None else f" ± {score['seed_sd']:.4f}"
    tests = where(report.comparisons, model=model, domain=domain, group=group, metric=metric)
    mark = "".join("=" * (row["verdict"] == "equivalent") + _MARKS[row["direction"]] for row in tests)
    return Cell(f"{score['mean']:.4f}{spread} {mark}".strip(), leaders.get(round(score["mean"], 4), ""))


def difference_tables(report: Report, domain: Domain, brief: bool = False, on: str = "") -> list[Table]:
    """A table of the tests against the reference for each metric.

    A brief table fits a terminal: it has all users only, and no effect size.
    """
    header = [
        "Users",
        "Model",
        "Verdict",
        "Difference",
        "95% interval",
        "Effect size",
        "p diff.",
        "p equiv.",
        "Smallest margin",
    ]
    shown = [index for index, name in enumerate(header) if not (brief and name in ("Users", "Effect size"))]
    comparisons = where(report.comparisons, domain=domain)
    if brief:
        comparisons = where(comparisons, group="all")
    tables = []
    for metric in distinct(row["metric"] for row in comparisons):
        rows = where(comparisons, metric=metric)
        margins = ", ".join(
            f"{where(rows, group=group)[0]['margin']:.4f} ({group})" for group in distinct(row["group"] for row in rows)
        )
        title = (
            f"{metric_title(metric)} against {report.reference}{on or f' in the {domain} domain'}, {report.protocol}"
        )
        legend = f"Margin: {margins}. p-values are Holm-corrected; intervals and smallest margins are not."
        cells = [[row[index] for index in shown] for row in (_difference_row(report, row) for row in rows)]
        tables.append(Table(title, [header[index] for index in shown], cells, legend, text_columns=3 - brief))
    return tables


def verdict_cell(row: ComparisonRow) -> Cell:
    slightly = f" (slightly {row['direction']})" if row["verdict"] == "equivalent" and row["direction"] else ""
    return Cell(row["verdict"] + slightly, row["verdict"])


def interval_text(row: ComparisonRow) -> str:
    return "{:+.4f}, {:+.4f}".format(*row["interval"])


def p_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _difference_row(report: Report, row: ComparisonRow) -> list[Cell]:
    figures = [
        f"{row['difference']:+.4f}",
        interval_text(row),
        f"{row['effect_size']:+.2f}",
        p_text(row["p_difference_holm"]),
        p_text(row["p_equivalence_holm"]),
        f"{row['smallest_margin']:.4f}",
    ]
    return [Cell(group_title(row["group"])), Cell(report.label(row["model"])), verdict_cell(row), *map(Cell, figures)]


def background_tables(report: Report) -> list[Table]:
    """The tables of cost and of dataset sizes, where known. Other toolkits' results come without them."""
    trained = [model for model in report.models if is_trained(model)]
    cost = [_cost_table(report, trained)] if trained else []
    return cost + ([_dataset_table(report.dataset)] if has_facts(report.dataset) else [])


def _cost_table(report: Report, models: list[TrainedSummary]) -> Table:
    exposures = [name.capitalize() for name in models[0]["exposure"]]
    rows = [
        [
            report.label(model["model"]),
            str(len(model["seeds"])),
            *(f"{value:.4f}" for value in model["exposure"].values()),
            f"{model['parameters']['tuned']:,.0f}",
            f"{model['seconds_per_epoch']:.2f}",
            f"{model['epochs']:.0f}",
            f"{model['seconds']:.1f}",
        ]
        for model in models
    ]
    header = ["Model", "Seeds", *exposures, "Tuned parameters", "Seconds an epoch", "Epochs", "Seconds in all"]
    legend = (
        "Coverage is the share of the target catalogue that is recommended to anyone, and popularity the share of "
        "users who have a recommended item; both use full ranking. Parameters and epochs are those of the last stage."
    )
    return Table("Recommendations and cost", header, [list(map(Cell, row)) for row in rows], legend)


def _dataset_table(dataset: DatasetFacts) -> Table:
    keys: Final = ("users", "items", "interactions", "train", "valid", "test")
    rows = [
        [Cell(domain), *(Cell(f"{dataset[domain][key]:,}") for key in keys)]
        for domain in DOMAINS
        if dataset[domain]["items"]
    ]
    legend = (
        f"Split: {dataset['split']}. Users kept: {dataset['users_kept']}. Fingerprint: {dataset['fingerprint'][:12]}."
    )
    return Table(f"Dataset: {dataset['name']}", ["Domain", *(key.capitalize() for key in keys)], rows, legend)
