"""The plot of each difference's interval against the equivalence margin."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cdrec.comparison.records import ComparisonRow, Report, distinct, where
from cdrec.data.history import Domain
from cdrec.evaluation.results import USER_GROUPS
from cdrec.report.document import Plot
from cdrec.report.prose import metric_title
from cdrec.report.style import VERDICT_COLOURS, WIDTH, plot_style

_MARKERS = {"better": "^", "worse": "v", "equivalent": "s", "inconclusive": "o"}
_LEGEND = (
    "The shaded band is the margin. A thin line is the 95% interval: clear of zero for a difference. A thick line is "
    "the 90% interval: inside the band for equivalence. After Holm's correction, a triangle is better or worse, "
    "a square equivalent, and a dot inconclusive."
)


@plot_style()
def interval_plots(report: Report, domain: Domain, on: str = "") -> list[Plot]:
    """The plot of a domain's confidence intervals, or no plot if nothing was compared.

    It has a row of panels for each metric and a column for each user group.
    """
    rows = [row for row in where(report.comparisons, domain=domain) if row["group"] in USER_GROUPS]
    if not rows:
        return []
    metrics = distinct(row["metric"] for row in rows)
    groups = distinct(row["group"] for row in rows)
    models = distinct(row["model"] for row in rows)
    labels = [textwrap.fill(report.label(model), 34, max_lines=2) for model in models]
    figure = Figure(figsize=(WIDTH, 0.4 + len(metrics) * (0.8 + 0.3 * len(models))), layout="constrained")
    panels = figure.subplots(len(metrics), len(groups), sharex="row", sharey=True, squeeze=False)
    for metric, panel_row in zip(metrics, panels, strict=True):
        for group, panel in zip(groups, panel_row, strict=True):
            _draw(panel, where(rows, metric=metric, group=group))
            panel.set_yticks(range(len(models)), labels)
    figure.supxlabel(f"Model minus {textwrap.shorten(report.reference, 80)}, {report.protocol}")
    return [Plot(f"Differences against the equivalence margin{on}", figure, _LEGEND)]


def _draw(panel: Axes, rows: list[ComparisonRow]) -> None:
    first = rows[0]
    panel.set_title(f"{metric_title(first['metric'])}, {first['group']} users ({first['users']:,})")
    panel.axvspan(-first["margin"], first["margin"], color=VERDICT_COLOURS["equivalent"], alpha=0.15, linewidth=0)
    panel.axvline(0, color="#374151", linewidth=0.8)
    for place, row in enumerate(rows):
        colour = VERDICT_COLOURS[row["verdict"]]
        for interval, width in ((row["interval"], 1), (row["equivalence_interval"], 3)):
            panel.plot(interval, [place, place], color=colour, linewidth=width, solid_capstyle="butt")
        panel.plot(
            row["difference"], place, _MARKERS[row["verdict"]], color=colour, markersize=6, markeredgecolor="white"
        )
    panel.set_ylim(len(rows) - 0.5, -0.5)
    panel.use_sticky_edges = False
    panel.xaxis.set_major_locator(MaxNLocator(5))
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)
    panel.grid(axis="y", color="#e5e7eb", linewidth=0.5)
