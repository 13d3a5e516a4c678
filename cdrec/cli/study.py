"""`cdrec study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cdrec.cli.options import PATH, kernel_option, raw_help, take_workers, worker_options
from cdrec.cli.terminal import Command, note, print_table
from cdrec.errors import CdrecError
from cdrec.folders import require_workable

if TYPE_CHECKING:
    from cdrec.study.plan import Plan


@click.command(cls=Command)
@click.argument("file")
@click.option("--out", type=PATH, required=True, help="The study's folder. The same command resumes in it.")
@click.option("--data", type=PATH, multiple=True, help="A prepared dataset, in place of the file's. Repeatable.")
@click.option("--raw", type=PATH, help=raw_help)
@click.option("--trials", type=click.IntRange(0), help="Tuning trials for each model.  [default: the file's]")
@click.option("--seeds", type=click.IntRange(1), help="Number of seeds.  [default: the file's]")
@click.option("--refit/--no-refit", default=None, help="Train again with the validation rows.  [default: the file's]")
@click.option("--only", multiple=True, metavar="MODEL[,MODEL]", help="Run these, and those they are compared with.")
@click.option("--sweeps/--no-sweeps", default=True, help="Run the file's sweeps.")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Change the file's [settings]. Repeatable."
)
@click.option("--dry-run", is_flag=True, help="Check the file, and show what is left to run.")
@click.option("--device", default="auto", show_default=True, help="cpu, cuda or cuda:N. auto shares out any GPUs.")
def study(
    file: str,
    out: Path,
    data: tuple[Path, ...],
    raw: Path | None,
    only: tuple[str, ...],
    sweeps: bool,
    settings: tuple[str, ...],
    dry_run: bool,
    device: str,
    **overrides: Any,
) -> None:
    """Tune and train many models on many datasets, then report.

    FILE is a study's .toml file, or a shipped study: `fusion`, `content`, `transfer`, `cold-users`, `claims`,
    `sequences`, `published`, or the papers' `pgprec` and `c2dsr`. Finished runs are skipped, and those whose settings
    or data changed are done again.
    """
    from cdrec.cli.show_report import print_tables
    from cdrec.report.study_document import brief_study
    from cdrec.study.definition import find_study
    from cdrec.study.part import Part
    from cdrec.study.plan import load_plan
    from cdrec.study.runner import run_study

    workers = take_workers(overrides, device)
    given = {key: value for key, value in overrides.items() if value is not None}
    plan = load_plan(find_study(file), out, data, raw, Part(only, sweeps, settings), **given)
    if dry_run:
        return _print_dry_run(plan)
    folder = plan.out / "report"
    verb = "Replaced" if folder.exists() else "Wrote"
    report = run_study(plan, workers.start)
    print_tables(*brief_study(report))
    note(f"{verb} {folder / 'report.html'}, with .md, .tex, .json and figures beside it")
    if report.failures:
        raise CdrecError(f"{len(report.failures)} of the study's tasks failed. The report lists them.")


study.params += [*worker_options("one a GPU, or one a core"), kernel_option()]


def _print_dry_run(plan: Plan) -> None:
    from cdrec.study.schedule import ModelOnDataset

    require_workable(plan.out, "study")
    rows = list[list[object]]()
    trials_left = 0
    runs_left = 0
    for dataset in plan.datasets:
        fingerprint = dataset.open().fingerprint if dataset.folder.exists() else ""
        for model in plan.models:
            cell = ModelOnDataset(plan, dataset, fingerprint, model)
            trials = plan.trials_of(model)
            left = cell.trials_left(), cell.runs_left()
            trials_left = trials_left + left[0]
            runs_left = runs_left + left[1]
            searched = ", ".join(model.search.space) if trials else ""
            runs = len(cell.points) * len(plan.seeds)
            name = dataset.name + " (to prepare)" * (not fingerprint)
            rows.append([name, model.name, model.search.recipe.name, searched, trials, left[0], runs, left[1]])
    header = ["Dataset", "Model", "Recipe", "Searches", "Trials", "To do", "Runs", "To do"]
    legend = f"{trials_left:,} trials and at most {runs_left:,} runs are left. Nothing was written."
    print_table(f"{plan.title} ({plan.file})", header, rows, text_columns=4, legend=legend)
