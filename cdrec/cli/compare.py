"""`cdrec compare`."""

from pathlib import Path

import click

from cdrec.cli.options import PATH, segments_option
from cdrec.cli.terminal import Command, note
from cdrec.folders import require_unused
from cdrec.stats.margin import Margin


@click.command(cls=Command)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--reference", metavar="RUN", required=True, help="The run, file or name that others are tested against.")
@click.option("--out", type=PATH, required=True, help="A new folder for report.html, .md, .tex and .json.")
@click.option("--negatives", type=click.IntRange(1), help="Rank among 99 or 999 sampled items.  [default: all items]")
@click.option(
    "--margin",
    default="5%",
    show_default=True,
    help="Equivalence margin: a share of the reference's mean, or a plain difference such as 0.05.",
)
@click.option(
    "--metric", "metrics", multiple=True, help="Such as hr@5 or mrr. Repeatable.  [default: recall@10, ndcg@10]"
)
@click.option("--data", type=PATH, help="The dataset that other toolkits' files are results on.  [default: the runs']")
@click.option("--qrels", type=PATH, help="TREC judgments, for TREC runs on data that cdrec did not prepare.")
@segments_option
def compare(
    runs: tuple[str, ...],
    reference: str,
    out: Path,
    negatives: int | None,
    margin: str,
    metrics: tuple[str, ...],
    data: Path | None,
    qrels: Path | None,
    segments: Path | None,
) -> None:
    """Test runs against a reference, and write a report.

    Gives the paired t-test and TOST with Holm's correction, for all, cold and regular users. Runs that differ only in
    seed count as one model. Where a model is given with and without a source, the source's effect is stated.

    A RUN can also be another toolkit's TREC run, or its table of scores with a row for each user. Write NAME=FILE to
    name it; files of one name are the seeds of one model.
    """
    from cdrec.cli.show_report import print_tables
    from cdrec.comparison.compare import compare_runs
    from cdrec.report.comparison import brief_report, write_report

    require_unused(out)
    report = compare_runs(runs, reference, metrics, negatives, Margin.parse(margin), data, qrels, segments)
    write_report(report, out)
    print_tables(*brief_report(report))
    note(f"Wrote {out / 'report.html'}, with .md, .tex and .json beside it")
