"""`cdrec advise`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cdrec.cli.options import PATH, device_option, given_options, take_workers, worker_options
from cdrec.cli.prepare import prepare
from cdrec.cli.terminal import Command, note
from cdrec.spelling import printable

if TYPE_CHECKING:
    from cdrec.advice.decision import Decision


@click.command(cls=Command)
@click.option("--data", type=PATH, help="A folder written by `cdrec prepare`, in place of the files and their options.")
@click.option(
    "--out", type=PATH, required=True, help="A folder for the report and the model. The same command resumes."
)
@click.option(
    "--minutes", default=10.0, show_default=True, help="The time to take at most, on all but very large data."
)
@device_option
def advise(data: Path | None, out: Path, minutes: float, device: str, **options: Any) -> None:
    """Learn whether your sources help, and which model to use.

    Give --data, or --target and any --source as for `cdrec prepare`. It trains quick baselines, and fusion with all
    sources, with none and without each. OUT gets report.html, and the chosen model as OUT/final.
    """
    from cdrec.advice.advise import advise_on
    from cdrec.cli.show_data import print_account

    workers = take_workers(options, device)
    print_advice(advise_on(data, given_options(options), out, minutes, workers, on_prepared=print_account), out)


advise.params += worker_options("one; on Ray, all")
advise.params += [option for option in prepare.params if option.name != "out"]


def print_advice(decision: Decision, out: Path) -> None:
    from cdrec.advice.document import model_table
    from cdrec.advice.words import caveats, findings
    from cdrec.cli.show_report import print_tables

    print_tables([model_table(decision)], [])
    for line in [*findings(decision), *(f"Note: {each}" for each in caveats(decision))]:
        click.echo(printable(line))
    note(f"\nOpen {out / 'report.html'}. To recommend: cdrec recommend {shlex.quote(str(out / 'final'))} --user USER")
