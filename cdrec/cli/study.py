"""`cdrec study`."""

from functools import partial
from pathlib import Path

import click

from cdrec.cli.options import PATH, raw_help
from cdrec.console import Command


@click.command(cls=Command)
@click.argument("file")
@click.option("--out", type=PATH, required=True, help="The study's folder. The same command resumes in it.")
@click.option("--data", type=PATH, multiple=True, help="A prepared dataset, in place of the file's. Repeatable.")
@click.option("--raw", type=PATH, help=raw_help)
@click.option("--trials", type=click.IntRange(0), help="Tuning trials for each model.  [default: the file's]")
@click.option("--seeds", type=click.IntRange(1), help="Number of seeds.  [default: the file's]")
@click.option("--dry-run", is_flag=True, help="Check the file, and show what is left to run.")
@click.option("--device", default="auto", show_default=True, help="cpu, cuda or cuda:N. auto shares out any GPUs.")
@click.option("--workers", type=click.IntRange(1, 1024), help="Runs at once.  [default: one a GPU, or one a core]")
@click.option("--threads", type=click.IntRange(1, 1024), help="Threads of a run.  [default: its share of the cores]")
@click.option(
    "--ray",
    metavar="[ADDRESS]",
    is_flag=False,
    flag_value="auto",
    help="Run on a Ray cluster: the one this machine is in, or that at HOST:PORT.",
)
def study(
    file: str,
    out: Path,
    data: tuple[Path, ...],
    raw: Path | None,
    dry_run: bool,
    device: str,
    workers: int | None,
    threads: int | None,
    ray: str | None,
    **overrides: int | None,
) -> None:
    """Tune and train many models on many datasets, then report.

    FILE is a study's .toml file, or a shipped study: `fusion`, `transfer`, or the papers' `pgprec` and `c2dsr`.
    Finished runs are skipped, and those whose settings or data changed are done again.
    """
    from cdrec.study.conduct import conduct, print_dry_run
    from cdrec.study.definition import find_study
    from cdrec.study.executors import local_executor, ray_executor
    from cdrec.study.plan import load_plan

    given = {key: value for key, value in overrides.items() if value is not None}
    plan = load_plan(find_study(file), out, data, raw, **given)
    if dry_run:
        print_dry_run(plan)
    else:
        conduct(plan, partial(partial(ray_executor, ray) if ray else local_executor, device, workers, threads))
