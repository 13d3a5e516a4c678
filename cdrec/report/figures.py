"""The plot of each difference's interval against the equivalence margin."""

import io
import textwrap
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cdrec.report.prose import metric_title
from cdrec.report.report import Report, Row, distinct, where

# Told apart with colour blindness, and backed by the marker's shape.
VERDICT_COLOURS = {"better": "#0072b2", "worse": "#c4500a", "equivalent": "#008060", "inconclusive": "#6b7280"}
_MARKERS = {"better": "^", "worse": "v", "equivalent": "s", "inconclusive": "o"}
_STYLE = {"text.parse_math": False, "text.usetex": False, "svg.hashsalt": "cdrec", "font.size": 9}


def intervals_svg(report: Report, domain: str) -> bytes | None:
    """A row of panels for each metric and a column for each user group."""
    rows = where(report.comparisons, domain=domain)
    if not rows:
        return None
    metrics, groups, models = (distinct(rows, key) for key in ("metric", "group", "model"))
    labels = [textwrap.fill(report.label(model), 34, max_lines=2) for model in models]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(10.5, 0.4 + len(metrics) * (0.8 + 0.3 * len(models))), layout="constrained")
        panels = figure.subplots(len(metrics), len(groups), sharex="row", sharey=True, squeeze=False)
        for metric, panel_row in zip(metrics, panels, strict=True):
            for group, panel in zip(groups, panel_row, strict=True):
                _draw(panel, where(rows, metric=metric, group=group))
                panel.set_yticks(range(len(models)), labels)
        figure.supxlabel(f"Model minus {textwrap.shorten(report.reference, 80)}, {report.protocol}", fontsize=10)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _draw(panel: Axes, rows: list[Row]) -> None:
    first = rows[0]
    panel.set_title(f"{metric_title(first['metric'])}, {first['group']} users ({first['users']:,})", fontsize=10)
    panel.axvspan(-first["margin"], first["margin"], color=VERDICT_COLOURS["equivalent"], alpha=0.15, linewidth=0)
    panel.axvline(0, color="#374151", linewidth=0.8)
    for place, row in enumerate(rows):
        colour = VERDICT_COLOURS[row["verdict"]]
        for key, width in (("interval", 1), ("equivalence_interval", 3)):
            panel.plot(row[key], [place, place], color=colour, linewidth=width, solid_capstyle="butt")
        panel.plot(
            row["difference"], place, _MARKERS[row["verdict"]], color=colour, markersize=6, markeredgecolor="white"
        )
    panel.set_ylim(len(rows) - 0.5, -0.5)
    panel.use_sticky_edges = False
    panel.xaxis.set_major_locator(MaxNLocator(5))
    panel.tick_params(axis="y", length=0)
    panel.spines[["top", "right", "left"]].set_visible(False)
    panel.grid(axis="y", color="#e5e7eb", linewidth=0.5)
