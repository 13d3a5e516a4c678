"""Lay out a decision: plain words and one picture first, the statistics below."""

import textwrap
from dataclasses import asdict
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from cdrec.advice import words
from cdrec.advice.decision import HITS, METRIC, Decision, GroupEffect
from cdrec.comparison.records import EFFECTS, where
from cdrec.report import prose, tables
from cdrec.report.document import Cell, Document, Plot, Section, Table
from cdrec.report.render import write_document
from cdrec.report.style import VERDICT_COLOURS, WIDTH, plot_style

_STYLES = {effect: verdict for verdict, effect in EFFECTS.items()}
_SCORE = "The score is NDCG@10, which is higher the more of a user's choices stand near the top of a list of ten."


def write_advice(decision: Decision, folder: Path) -> None:
    report = decision.comparison
    sections = [Section("The sources", [*_plots(decision), _by_group(decision)])] if decision.sources else []
    statistics = [
        *tables.source_tables(where(report.source_effects, metric=METRIC)),
        tables.accuracy_table(report, "target"),
        *tables.group_tables(report, "target"),
        *tables.difference_tables(report, "target"),
        *tables.background_tables(report),
    ]
    sections += [Section("The models", [model_table(decision)]), Section("Statistics", [*statistics])]
    opening = (
        f"A source's effect is {decision.measured_with} with all sources, minus the same without that one, under full "
        "ranking on the test split. It helps or hurts only if validation agrees in sign. The model was chosen on "
        "validation alone."
    )
    document = Document(
        f"Advice on {decision.data['name']}",
        "The chosen model, trained on every row, is in the folder final beside this page.",
        words.findings(decision),
        words.caveats(decision),
        sections,
        prose.method(opening, report.margin),
    )
    write_document(document, asdict(decision), folder)


def model_table(decision: Decision) -> Table:
    def test(model: str, metric: str) -> float:
        return where(decision.comparison.scores, model=model, group="all", metric=metric)[0]["mean"]

    rows = [
        [
            Cell(model, "best" * (model == decision.model_name)),
            *map(Cell, (f"{score:.4f}", f"{test(model, METRIC):.4f}", f"{test(model, HITS):.1%}")),
        ]
        for model, score in sorted(decision.validation.items(), key=lambda each: -each[1])
    ]
    header = ["Model", "Validation score", "Test score", "Test users with a hit"]
    return Table("The models, best on validation first", header, rows, _SCORE)


def _by_group(decision: Decision) -> Table:
    rows = [
        [
            Cell(verdict["source"]),
            Cell(words.GROUP_NAMES.get(group, group)),
            Cell(words.PLAIN[effect["verdict"]], _STYLES[effect["verdict"]]),
            *map(Cell, (f"{effect['users']:,}", words.as_change(effect["difference"], effect))),
            Cell(words.likely_range(effect)),
        ]
        for verdict in words.all_verdicts(decision)
        for group, effect in {"all": verdict, **verdict["groups"]}.items()
    ]
    header = ["Source", "For", "Verdict", "Test users", "Change", "Likely range"]
    return Table("For whom", header, rows, "No effect means a change that is shown to be under 5%.", text_columns=3)


@plot_style()
def _plots(decision: Decision) -> list[Plot]:
    verdicts = words.all_verdicts(decision)
    panels: dict[str, list[GroupEffect]] = {"all": [*verdicts]}
    if verdicts[0]["groups"].keys() >= {"cold", "regular"}:
        panels["cold"] = [each["groups"]["cold"] for each in verdicts]
    figure = Figure(figsize=(WIDTH, 0.75 + 0.36 * len(verdicts)), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for panel, (group, effects) in zip(axes, panels.items(), strict=True):
        panel.set_title(f"{words.GROUP_NAMES[group].capitalize()} ({effects[0]['users']:,})")
        _draw(panel, effects)
    axes[0].set_yticks(range(len(verdicts)), [textwrap.shorten(each["source"][:39], 40) for each in verdicts])
    axes[0].set_ylim(len(verdicts) - 0.5, -0.5)
    legend = (
        "A dot is the change in the lists' score that the source brings, and its line the likely range (95%). In the "
        f"shaded band a change is too small to matter. {words.COLD} {_SCORE}"
    )
    return [Plot("What each source adds", figure, legend)]


def _draw(panel: Axes, effects: list[GroupEffect]) -> None:
    """Draw relative changes. Where some score without a source is 0, the changes are drawn as they are."""
    is_relative = all(effect["without"] for effect in effects)
    if is_relative:
        panel.axvspan(-0.05, 0.05, color=VERDICT_COLOURS["equivalent"], alpha=0.12, linewidth=0)
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        panel.xaxis.set_major_formatter(
            FuncFormatter(lambda value, _: f"{100 * value:+.3g}%" if abs(value) > 1e-9 else "0")
        )
    panel.axvline(0, color="#374151", linewidth=0.8)
    for place, effect in enumerate(effects):
        scale = effect["without"] if is_relative else 1
        colour = VERDICT_COLOURS[_STYLES[effect["verdict"]]]
        panel.plot([end / scale for end in effect["interval"]], [place, place], color=colour, linewidth=2)
        panel.plot(effect["difference"] / scale, place, "o", color=colour, markersize=7)
        label = f"{words.PLAIN[effect['verdict']]}, {words.as_change(effect['difference'], effect)}"
        panel.text(1.01, place, label, color=colour, va="center", transform=panel.get_yaxis_transform())
    panel.use_sticky_edges = False
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)
