"""How every plot looks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Told apart with colour blindness, and backed by the marker's shape.
VERDICT_COLOURS = {"better": "#0072b2", "worse": "#c4500a", "equivalent": "#008060", "inconclusive": "#6b7280"}
SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#111827")
SERIES_MARKERS = "osD^vP"
WIDTH = 10.5
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "cdrec",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 9,
    "axes.titlesize": 10,
    "figure.labelsize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Apply the reports' Matplotlib settings, as a context or a decorator."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panel_grid(count: int, columns: int, height: float, extra_height: float = 0.4) -> tuple[Figure, list[Axes]]:
    """A figure of the page's width with `count` panels, each `height` inches tall."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(WIDTH, extra_height + rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
