"""A study's figures: sweeps, accuracy against parameters, and learning curves."""

import textwrap
from collections.abc import Mapping
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from cdrec.comparison.records import Slice, distinct, where
from cdrec.evaluation.results import protocol_key, protocol_name
from cdrec.report.document import Plot
from cdrec.report.prose import metric_title
from cdrec.report.study import StudyReport
from cdrec.report.style import SERIES_COLOURS, SERIES_MARKERS, panel_grid, plot_style
from cdrec.stats.family import Verdict

_GREY = "#6b7280"
_short = partial(textwrap.fill, width=36, max_lines=2)


class _Point(NamedTuple):
    """A model in a plot, with its score on the study's first metric for all of the target's users."""

    model: str
    settings: dict[str, Any]
    tuned_parameters: float
    mean: float
    seed_sd: float | None
    verdict: Verdict | None  # of a sweep's test


def _points(study: StudyReport, dataset: str, negatives: int | None) -> list[_Point]:
    place = Slice(
        dataset=dataset, domain="target", protocol=protocol_key(negatives), group="all", metric=study.metrics[0]
    )
    scores = {row["model"]: row for row in where(study.scores, **place)}
    verdicts = {row["model"]: row["verdict"] for row in where(study.comparisons, family="sweep", **place)}
    points = []
    for model in where(study.models, dataset=dataset):
        name = model["model"]
        score = scores[name]
        tuned = model["parameters"]["tuned"]
        points.append(_Point(name, model["settings"], tuned, score["mean"], score["seed_sd"], verdicts.get(name)))
    return points


def _legend(owner: Axes | Figure, handles: Mapping[str, Artist], **options: Any) -> None:
    """Add a legend of wrapped names.

    Each gets a leading space, since Matplotlib would hide a name that starts with an underscore.
    """
    owner.legend(list(handles.values()), [" " + _short(name) for name in handles], fontsize=8, **options)


@plot_style()
def sweep_plot(study: StudyReport, parent: str, negatives: int | None) -> Plot:
    """The plot of a model's accuracy against its swept settings.

    It has a panel for each dataset and swept setting, and a line for each value of the other swept settings.
    """
    swept = where(study.lineup, role="sweep", parent=parent)
    names = {row["model"] for row in swept}
    keys = distinct(key for row in swept for key in row["point"])
    against = study.rival or parent
    figure, panels = panel_grid(len(study.datasets) * len(keys), max(2, min(len(keys), 3)), 3)
    for panel, (dataset, key) in zip(
        panels, ((name, key) for name in study.dataset_names for key in keys), strict=True
    ):
        points = _points(study, dataset, negatives)
        lines: dict[str, list[_Point]] = {}
        for point in (point for point in points if point.model in names):
            name = ", ".join(f"{other} {point.settings[other]}" for other in keys if other != key)
            lines.setdefault(name or parent, []).append(point)
        most = max(map(len, lines.values()), default=0)
        # A grid has a short line for every value of its long axis; those add nothing.
        handles = _draw_lines(panel, key, {name: line for name, line in lines.items() if len(line) >= min(most, 3)})
        for level in (point for point in points if point.model == against):
            handles[against] = panel.axhline(level.mean, color=_GREY, linestyle="--", linewidth=1)
        panel.set(title=_short(dataset), xlabel=key.replace("_", " "), ylabel=metric_title(study.metrics[0]))
        _legend(panel, handles)
    legend = (
        f"Other settings are those tuned for {parent}. Bars are the standard deviation over seeds. A filled marker is "
        f"equivalent to {against}, after Holm's correction over the sweep."
    )
    return Plot(f"{parent} by {' and '.join(keys).replace('_', ' ')}, {protocol_name(negatives)}", figure, legend)


def _draw_lines(panel: Axes, key: str, lines: dict[str, list[_Point]]) -> dict[str, Artist]:
    settings = [point.settings[key] for line in lines.values() for point in line]
    values = distinct(value for value in settings if not isinstance(value, list))
    numeric = bool(values) and all(type(value) in (int, float) for value in values)
    logarithmic = numeric and 0 < 50 * min(values) < max(values)
    handles: dict[str, Artist] = {}
    for (name, line), colour, marker in zip(lines.items(), cycle(SERIES_COLOURS), cycle(SERIES_MARKERS)):
        line = sorted(line, key=lambda point: point.settings[key]) if numeric else line
        x = [point.settings[key] if numeric else str(point.settings[key]) for point in line]
        spread = [point.seed_sd or 0 for point in line]
        style: dict[str, Any] = {"color": colour, "marker": marker, "markerfacecolor": "white", "linewidth": 1.2}
        handles[name] = panel.errorbar(x, [point.mean for point in line], spread, capsize=2, elinewidth=0.7, **style)[0]
        for at, point in zip(x, line, strict=True):
            if point.verdict == "equivalent":
                panel.plot(at, point.mean, marker, color=colour, zorder=3)
    if logarithmic:
        panel.set_xscale("log")
    if numeric:
        panel.set_xticks(values, [f"{value:g}" for value in values])
        panel.minorticks_off()
    return handles


@plot_style()
def parameter_plot(study: StudyReport, negatives: int | None) -> Plot:
    """The plot of accuracy against tuned parameters, with a panel for each dataset."""
    names = [row["model"] for row in study.lineup if row["role"] != "sweep"]
    figure, panels = panel_grid(len(study.datasets), 2, 3.8, extra_height=0.3 + 0.05 * len(names))
    handles = {}
    for panel, dataset in zip(panels, study.dataset_names, strict=True):
        for point in _points(study, dataset, negatives):
            x = point.tuned_parameters
            y = point.mean
            if point.model in names:
                index = names.index(point.model)
                look: dict[str, Any] = {
                    "color": SERIES_COLOURS[index % len(SERIES_COLOURS)],
                    "marker": SERIES_MARKERS[index % len(SERIES_MARKERS)],
                }
                (handles[study.label(point.model)],) = panel.plot(
                    x, y, linestyle="", markersize=7, markeredgecolor="white", markeredgewidth=0.5, **look
                )
            else:
                (handles["sweeps"],) = panel.plot(x, y, ".", color=_GREY, alpha=0.5, zorder=1)
            if point.model in (study.reference, study.rival):
                panel.annotate(
                    _short(point.model), (x, y), (0, 7), textcoords="offset points", ha="center", weight="bold"
                )
        panel.set(title=_short(dataset), xlabel="Tuned parameters", ylabel=metric_title(study.metrics[0]))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.margins(0.05, 0.1)
        panel.grid(color="#e5e7eb", linewidth=0.5)
    _legend(
        figure, dict(sorted(handles.items(), key=lambda item: item[0] == "sweeps")), loc="outside lower center", ncols=4
    )
    title = f"Accuracy against tuned parameters, {protocol_name(negatives)}"
    return Plot(title, figure, "Parameters are those that the last stage trains." + study.label_key(names))


@plot_style()
def curve_plots(study: StudyReport, dataset: str) -> list[Plot]:
    """The plot of a dataset's learning curves with a panel for each recipe, or no plot if there are none."""
    models = [
        row
        for row in where(study.models, dataset=dataset)
        if any(row["curves"]) and row["model"] not in study.names("sweep")
    ]
    if not (recipes := distinct(row["recipe"] for row in models)):
        return []
    figure, panels = panel_grid(len(recipes), 3, 2.5)
    for panel, recipe in zip(panels, recipes, strict=True):
        handles = {}
        for model, colour in zip(where(models, recipe=recipe), cycle(SERIES_COLOURS)):
            for curve in model["curves"]:
                (handles[model["model"]],) = panel.plot(
                    range(1, len(curve) + 1),
                    curve,
                    color=colour,
                    linewidth=0.9,
                    alpha=0.8,
                    marker="." * (len(curve) == 1),
                )
        panel.sharey(panels[0])
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        panel.grid(color="#e5e7eb", linewidth=0.5)
        _legend(panel, handles, labelspacing=0.2)
    panels[0].set_ylim(0, 1.05 * max(score for model in models for curve in model["curves"] for score in curve) or 1)
    figure.supxlabel("Epoch of the last stage")
    figure.supylabel("Validation NDCG@10")
    legend = "A line for each seed, under full ranking. A costly model is validated on a subset of the users."
    return [Plot(f"Learning curves on {dataset}", figure, legend)]
