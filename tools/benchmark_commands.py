"""The benchmark's timings of whole commands, through the command line and from Python."""

import tempfile
import time
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path

import click
from timing import generated_logs, peer, run_python

import cdrec
from cdrec.cli.terminal import Command, print_table

_TRIALS = 4
_STUDY = "seeds = 2\ntrials = 2\n[models]\nPopularity = {}\nItemKNN = {}\niALS = {}\n"
_COMPARED = ("fusion", "itemknn", "popularity")


@click.command(cls=Command)
@click.argument("sizes", metavar="USERS,ITEMS,ROWS...", nargs=-1, required=True)
@click.pass_obj
def commands(scratch: Path, sizes: tuple[str, ...]) -> None:
    """Whole commands on generated data of each size, from the command line and from Python."""
    for size in sizes:
        logs = Path(tempfile.mkdtemp(dir=scratch))
        generated_logs(logs, size)
        typed = by_command_line(logs, logs / "typed")
        called = peer(logs, logs / "called", script=Path(__file__).name)
        rows = [
            [name, *(f"{each:.1f}" if each else "" for each in seconds)]
            for name, *seconds in zip_longest(typed, typed.values(), called)
        ]
        print_table(f"Seconds on {size}", ["", "command line", "Python"], rows)


@click.command(cls=Command)
@click.option("--size", metavar="USERS,ITEMS,ROWS", default="1000000,500000,5000000", show_default=True)
@click.pass_obj
def million(scratch: Path, size: str) -> None:
    """From generated logs to everyone's list by fusion, at the defaults. It takes over an hour on 2 cores."""
    data = scratch / "data"
    run = scratch / "run"
    rows = []
    for arguments in (
        ["prepare", *generated_logs(scratch, size), "--out", data],
        ["train", "fusion", "--data", data, "--out", run],
        ["recommend", run, "--all", "--out", scratch / "lists.parquet"],
    ):
        done = run_python("-m", "cdrec", *arguments)
        rows.append([arguments[0], f"{done.seconds:.0f}", f"{done.peak_gb:.2f}"])
    print_table(f"On {size} in each domain", ["", "seconds", "peak GB"], rows)


def by_command_line(logs: Path, out: Path) -> dict[str, float]:
    """Each command's seconds, start-up included. `logs` has the source's and the target's events."""
    data = out / "data"
    (study := logs / "study.toml").write_text(_STUDY)
    calls: dict[str, list[object]] = {
        "prepare": ["prepare", "--source", logs / "source.parquet", "--target", logs / "target.parquet"],
        **{f"train {model}": ["train", model, "--data", data] for model in _COMPARED},
        "compare": ["compare", *(out / f"train {model}" for model in _COMPARED), "--reference", out / "train fusion"],
        "tune": ["tune", "ials", "--data", data, "--trials", _TRIALS],
        "advise": ["advise", "--data", data],
        "study": ["study", study, "--data", data],
    }
    return {
        name: run_python("-m", "cdrec", *arguments, "--out", data if name == "prepare" else out / name).seconds
        for name, arguments in calls.items()
    }


@click.command()
@click.argument("logs", type=Path)
@click.argument("out", type=Path)
def from_python(logs: Path, out: Path) -> None:
    """Print the seconds of the same calls in one process. A study has no call."""
    data = out / "data"

    def timed(call: Callable[..., object], *arguments: object, **options: object) -> None:
        started = time.perf_counter()
        call(*arguments, **options)
        click.echo(time.perf_counter() - started)

    timed(cdrec.prepare, logs / "source.parquet", logs / "target.parquet", out=data)
    for model in _COMPARED:
        timed(cdrec.train, model, data, out=out / model)
    timed(cdrec.compare, [out / model for model in _COMPARED], out / "fusion", out=out / "report")
    timed(cdrec.tune, "ials", data, trials=_TRIALS, out=out / "tune")
    timed(cdrec.advise, data, out=out / "advice")


if __name__ == "__main__":
    from_python()
