"""`cdrec demo` and `doctor`."""

from itertools import count
from pathlib import Path

import click

from cdrec.cli.advise import print_advice
from cdrec.cli.options import PATH, device_option, json_option
from cdrec.cli.terminal import Command, note, print_json, print_table
from cdrec.errors import CdrecError


@click.command(cls=Command)
@click.option("--out", type=PATH, help="A new folder.  [default: demo, or else demo-2, demo-3, ...]")
@click.option(
    "--epochs", type=click.IntRange(1), default=40, show_default=True, help="Most epochs of the papers' models."
)
@device_option
def demo(out: Path | None, epochs: int, device: str) -> None:
    """Run the whole job on synthetic data."""
    from cdrec.cli.show_data import print_account
    from cdrec.cli.show_report import print_tables
    from cdrec.report.comparison import brief_report
    from cdrec.study.demo import run_demo

    folders = (Path("demo" if number == 1 else f"demo-{number}") for number in count(1))
    out = out or next(folder for folder in folders if not folder.exists())
    report = run_demo(out, device, epochs, print_account, lambda decision: print_advice(decision, out / "advice"))
    print_tables(*brief_report(report))
    note(f"\nOpen {out / 'advice' / 'report.html'}, and for the papers' models {out / 'report' / 'report.html'}")


@click.command(cls=Command)
@device_option
@click.option("--gpu", is_flag=True, help="Also train every model on the GPU, and check it against the CPU.")
@json_option
def doctor(device: str, gpu: bool, as_json: bool) -> None:
    """Show versions, the device, and which kernel will run."""
    from cdrec.runs.environment import diagnose

    device = "cuda" if gpu and device == "auto" else device
    facts = diagnose(device)
    faults = _faults_on(device) if gpu else {}
    facts |= {model: fault or "as on the CPU" for model, fault in faults.items()}
    if as_json:
        print_json(facts)
    else:
        print_table("This installation", ["", ""], facts.items(), text_columns=2)
    if failed := [model for model, fault in faults.items() if fault]:
        raise CdrecError(f"Give these models --device cpu: {', '.join(failed)}.")


def _faults_on(device: str) -> dict[str, str | None]:
    from cdrec.runs.device_check import check_models
    from cdrec.training.device import choose_device

    if (chosen := choose_device(device)).type == "cpu":
        raise CdrecError("--gpu checks a GPU against the CPU, so it cannot have --device cpu.")
    return check_models(chosen)
