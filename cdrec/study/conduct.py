"""A study from its plan to its report."""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager

from cdrec.console import note, print_table
from cdrec.data.audit import audit
from cdrec.errors import CdrecError
from cdrec.folders import replaced_folder, require_workable, working_folder
from cdrec.report.render import FIGURES
from cdrec.report.study_document import print_study, write_study
from cdrec.study.executors import Executor
from cdrec.study.findings import gather
from cdrec.study.plan import Plan
from cdrec.study.schedule import Cell, Schedule


def print_dry_run(plan: Plan) -> None:
    require_workable(plan.out, "study")
    rows, trials_left, runs_left = list[list[object]](), 0, 0
    for dataset in plan.datasets:
        fingerprint = dataset.open().fingerprint if dataset.folder.exists() else ""
        for model in plan.models:
            cell, trials = Cell(plan, dataset, fingerprint, model), plan.trials_of(model)
            left = trials - len(cell.trials()), cell.runs_left()
            trials_left, runs_left = trials_left + left[0], runs_left + left[1]
            searched = ", ".join(model.search.space) if trials else ""
            runs = len(cell.points) * len(plan.seeds)
            name = dataset.name + " (to prepare)" * (not fingerprint)
            rows.append([name, model.name, model.search.recipe.name, searched, trials, left[0], runs, left[1]])
    header = ["Dataset", "Model", "Recipe", "Searches", "Trials", "To do", "Runs", "To do"]
    legend = f"{trials_left:,} trials and at most {runs_left:,} runs are left. Nothing was written."
    print_table(f"{plan.title} ({plan.file})", header, rows, text_columns=4, legend=legend)


def conduct(plan: Plan, start_executor: Callable[[], AbstractContextManager[Executor]]) -> None:
    with working_folder(plan.out, "study"):
        facts = {dataset: audit(dataset.open()) for dataset in plan.datasets}
        schedule = Schedule(
            [Cell(plan, dataset, facts[dataset]["fingerprint"], model) for dataset in facts for model in plan.models]
        )
        if any(cell.pending() for cell in schedule.cells):
            with start_executor() as executor:
                note(f"Running on {executor.description}. Logs are in {plan.out / 'logs'}.")
                schedule.run(executor)
        else:
            note("Every run is finished already.")
        report, folder = gather(plan, schedule, list(facts.values())), plan.out / "report"
        replaced = folder.exists()
        with replaced_folder(folder, outdated=FIGURES) as scratch:
            write_study(report, scratch)
            shutil.copyfile(plan.file, scratch / "study.toml")
    print_study(report)
    note(f"{'Replaced' if replaced else 'Wrote'} {folder / 'report.html'}, with .md, .tex, .json and figures beside it")
    if report.failures:
        raise CdrecError(f"{len(report.failures)} of the study's tasks failed. The report lists them.")
