"""A report's tables as plain text, for every rendering to escape and lay out in its own way."""

from dataclasses import dataclass
from typing import NamedTuple

from cdrec.data.history import DOMAINS
from cdrec.report.prose import metric_title
from cdrec.report.report import Report, Row, distinct, where

_MARKS = {"better": " +", "worse": " -", "equivalent": " =", "inconclusive": ""}


class Cell(NamedTuple):
    text: str
    style: str = ""  # "best", "second" or a verdict


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    legend: str = ""
    text_columns: int = 1  # aligned on the left; the others hold figures


def accuracy_table(report: Report, domain: str) -> Table:
    scores = where(report.scores, domain=domain)
    columns = [(group, metric) for group in distinct(scores, "group") for metric in distinct(scores, "metric")]
    rows = [
        [
            Cell(report.label(model)),
            *(_score_cell(report, model, domain=domain, group=group, metric=metric) for group, metric in columns),
        ]
        for model in distinct(scores, "model")
    ]
    sizes = ", ".join(f"{where(scores, group=group)[0]['users']:,} {group}" for group in distinct(scores, "group"))
    legend = f"Users: {sizes}. Against {report.reference}: + better, - worse, = equivalent, no mark inconclusive."
    if any(score["seed_sd"] is not None for score in scores):
        legend += " ± is the standard deviation over seeds."
    header = ["Model", *(metric_title(metric) + ("" if group == "all" else f" {group}") for group, metric in columns)]
    return Table(
        f"Accuracy in the {domain} domain, {report.protocol}",
        header,
        rows,
        legend + report.label_key,
        text_columns=len(header),
    )


def _score_cell(report: Report, model: str, **place: str) -> Cell:
    column = where(report.scores, **place)
    (score,) = where(column, model=model)
    leaders = dict(
        zip(sorted({round(row["mean"], 4) for row in column}, reverse=True), ("best", "second"), strict=False)
    )
    spread = "" if score["seed_sd"] is None else f" ± {score['seed_sd']:.4f}"
    mark = "".join(_MARKS[row["verdict"]] for row in where(report.comparisons, model=model, **place))
    return Cell(f"{score['mean']:.4f}{spread}{mark}", leaders.get(round(score["mean"], 4), ""))


def difference_tables(report: Report, domain: str, brief: bool = False) -> list[Table]:
    """A brief table fits a terminal: it has all users only, and no effect size."""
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
    comparisons, tables = where(report.comparisons, domain=domain, **({"group": "all"} if brief else {})), []
    for metric in distinct(comparisons, "metric"):
        rows = where(comparisons, metric=metric)
        margins = ", ".join(
            f"{where(rows, group=group)[0]['margin']:.4f} ({group})" for group in distinct(rows, "group")
        )
        title = f"{metric_title(metric)} against {report.reference} in the {domain} domain, {report.protocol}"
        legend = f"Margin: {margins}. p-values are Holm-corrected; intervals and smallest margins are not."
        cells = [[row[index] for index in shown] for row in (_difference_row(report, row) for row in rows)]
        tables.append(Table(title, [header[index] for index in shown], cells, legend, text_columns=3 - brief))
    return tables


def _difference_row(report: Report, row: Row) -> list[Cell]:
    verdict = row["verdict"] + (
        f" (slightly {row['direction']})" if row["verdict"] == "equivalent" and row["direction"] else ""
    )
    figures = [
        f"{row['difference']:+.4f}",
        "{:+.4f}, {:+.4f}".format(*row["interval"]),
        f"{row['effect_size']:+.2f}",
        *("<0.001" if row[key] < 0.001 else f"{row[key]:.3f}" for key in ("p_difference_holm", "p_equivalence_holm")),
        f"{row['smallest_margin']:.4f}",
    ]
    return [Cell(row["group"]), Cell(report.label(row["model"])), Cell(verdict, row["verdict"]), *map(Cell, figures)]


def background_tables(report: Report) -> list[Table]:
    return [_cost_table(report), _dataset_table(report)]


def _cost_table(report: Report) -> Table:
    exposures = [name.capitalize() for name in report.models[0]["exposure"]]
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
        for model in report.models
    ]
    header = ["Model", "Seeds", *exposures, "Tuned parameters", "Seconds an epoch", "Epochs", "Seconds in all"]
    legend = (
        "Coverage is the share of the target catalogue that is recommended to anyone, and popularity the share of "
        "users who have a recommended item; both use full ranking. Parameters and epochs are those of the last stage."
    )
    return Table("Recommendations and cost", header, [list(map(Cell, row)) for row in rows], legend)


def _dataset_table(report: Report) -> Table:
    dataset, keys = report.dataset, ("users", "items", "interactions", "train", "valid", "test")
    rows = [[Cell(domain), *(Cell(f"{dataset[domain][key]:,}") for key in keys)] for domain in DOMAINS]
    legend = (
        f"Split: {dataset['split']}. Users kept: {dataset['users_kept']}. Fingerprint: {dataset['fingerprint'][:12]}."
    )
    return Table(f"Dataset: {dataset['name']}", ["Domain", *(key.capitalize() for key in keys)], rows, legend)
