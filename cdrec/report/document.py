"""A report as plain text and figures, for every rendering to escape and lay out in its own way."""

from dataclasses import dataclass, field
from typing import NamedTuple

from matplotlib.figure import Figure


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


@dataclass(frozen=True)
class Plot:
    title: str
    figure: Figure
    legend: str = ""


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: list[Table | Plot]
    remarks: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    folded: bool = False  # on the page, until it is clicked


@dataclass(frozen=True)
class Document:
    """A report's content, independent of the format that it is written in."""

    title: str
    subtitle: str
    findings: list[str]
    caveats: list[str]
    sections: list[Section]
    method: str
