"""A study from its plan to its report."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager

from cdrec.data.audit import audit
from cdrec.folders import replaced_folder, working_folder
from cdrec.report.render import PARTS
from cdrec.report.study import StudyReport
from cdrec.report.study_document import write_study
from cdrec.study.findings import build_report
from cdrec.study.plan import Plan
from cdrec.study.schedule import ModelOnDataset, Schedule
from cdrec.workers.executors import Executor

logger = logging.getLogger(__name__)


def run_study(plan: Plan, start_executor: Callable[[], AbstractContextManager[Executor]]) -> StudyReport:
    """Run what is left of the plan, and write its report. Tasks that fail are listed there."""
    with working_folder(plan.out, "study"):
        audits = {dataset: audit(dataset.open()) for dataset in plan.datasets}
        schedule = Schedule(
            [
                ModelOnDataset(plan, dataset, audits[dataset]["fingerprint"], model)
                for dataset in audits
                for model in plan.models
            ]
        )
        if any(cell.pending() for cell in schedule.cells):
            with start_executor() as executor:
                logger.info(f"Running on {executor.description}. Logs are in {plan.out / 'logs'}.")
                schedule.run(executor)
        else:
            logger.info("Every run is finished already.")
        report = build_report(plan, schedule, list(audits.values()))
        folder = plan.out / "report"
        with replaced_folder(folder, outdated=PARTS) as scratch:
            write_study(report, scratch)
            (scratch / "study.toml").write_bytes(plan.file.read_bytes() + plan.part.as_comment().encode())
    return report
