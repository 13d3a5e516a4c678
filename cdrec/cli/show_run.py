"""One run's results and lists as terminal tables, and its results user by user."""

from collections.abc import Sequence

import pandas as pd

from cdrec.cli.terminal import note, print_table
from cdrec.evaluation.results import Results, protocol_name
from cdrec.runs.stored import Run

_TITLE_WIDTH = 70


def print_results(run: Run, results: Results, negatives: int | None = None, cutoffs: Sequence[int] = (10,)) -> None:
    model = run.config["model"] + "".join(f" [{label}]" for label in run.config["labels"])
    for domain in results.domains:
        groups = results.groups(domain)
        summaries = [results.summary(domain, group, negatives, cutoffs) for group in groups]
        rows: list[list[object]] = [["users", *(results.cases(domain, group)["user"].nunique() for group in groups)]]
        rows += [[name, *(f"{each[name]:.4f}" if name in each else "" for each in summaries)] for name in summaries[0]]
        title = f"{model} on {run.config['dataset']['name']}: {domain} test, {protocol_name(negatives)}"
        shown = 1 + sum(group not in results.segments for group in groups)
        print_table(title, ["", *groups][:shown], [row[:shown] for row in rows])
        if groups[shown - 1 :]:  # a row each, since segments can be many
            kept = [row for row in rows if row[-1] != ""]
            by_segment = zip(groups[shown - 1 :], *(row[shown:] for row in kept), strict=True)
            print_table("By segment", ["", *(str(row[0]) for row in kept)], by_segment)
    for name, value in run.metrics.get("diagnostics", {}).items():
        note(f"{name.replace('_', ' ').capitalize()}: {value:.3f}")


def print_run(run: Run) -> None:
    if run.is_final:
        note("This final model learnt from every row, so it has no test metrics.")
    else:
        print_results(run, run.test)


def print_lists(lists: pd.DataFrame, reasons: pd.DataFrame | None) -> None:
    if lists.empty:
        note("No item is left to recommend.")
    first = str(lists.columns[0])
    for owner, own in lists.groupby(first, sort=False):
        heading, whom = (f"For {owner}", "user") if first == "user" else (f"Like {owner}", "item")
        own = own.drop(columns=first).assign(rank=own["rank"].astype("str"), score=own["score"].map("{:.4g}".format))
        if own["basis"].iloc[0] == "popular":
            heading += f": popular items, since the model knows nothing of this {whom}"
        is_mixed = own["basis"].nunique() > 1
        _print_filled(heading, own[["rank", "item", "title", *["basis"] * is_mixed, "score"]])
        if reasons is not None:
            why = reasons[reasons["user"] == owner]
            items = why["item"].mask(why["item"].duplicated(), "")
            _print_filled(
                "Why",
                pd.DataFrame({"item": items, "reason": why["explanation"], "share": why["share"].map("{:.0%}".format)}),
            )


def print_update(run: Run) -> None:
    update = run.config["update"]
    print_table("Update", ["", ""], [[name.replace("_", " "), count] for name, count in update["given"].items()])
    for line in update["taken_in"]:
        note(f"Taken in: {line}")
    if run.is_final:
        note("The new run is a final model, so it has no test metrics.")
    else:
        print_results(run, run.test)


def _print_filled(title: str, table: pd.DataFrame) -> None:
    """Print a table without its empty columns. The last column is a figure."""
    if table.empty:
        return note(f"{title}: nothing to show.")
    if "title" in table:
        table = table.assign(
            title=table["title"].map(lambda text: text[:_TITLE_WIDTH] + "..." * (len(text) > _TITLE_WIDTH))
        )
    table = table.loc[:, (table != "").any()]
    print_table(title, table.columns.str.replace("_", " "), table.to_numpy().tolist(), table.shape[1] - 1)
