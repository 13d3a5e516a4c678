"""One run's test results as terminal tables, and user by user."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cdrec.console import note, print_table
from cdrec.evaluation.metrics import metric_names
from cdrec.evaluation.results import Results, protocol_name
from cdrec.runs.stored import Run
from cdrec.storage import require_unused


def print_results(run: Run, results: Results, negatives: int | None = None, cutoffs: Sequence[int] = (10,)) -> None:
    model = run.config["model"] + "".join(f" [{label}]" for label in run.config["labels"])
    for domain in results.domains:
        groups = results.groups(domain)
        summaries = [results.summary(domain, group, negatives, cutoffs) for group in groups]
        rows: list[list[object]] = [["users", *(results.cases(domain, group)["user"].nunique() for group in groups)]]
        rows += [[name, *(f"{each[name]:.4f}" if name in each else "" for each in summaries)] for name in summaries[0]]
        title = f"{model} on {run.config['dataset']['name']}: {domain} test, {protocol_name(negatives)}"
        print_table(title, ["", *groups], rows)
    for name, value in run.metrics.get("diagnostics", {}).items():
        note(f"{name.replace('_', ' ').capitalize()}: {value:.3f}")


def write_per_user(results: Results, negatives: int | None, cutoffs: Sequence[int], path: Path) -> None:
    require_unused(path)
    tables = [
        results.per_user(domain, group, metric_names(cutoffs), negatives).assign(domain=domain, group=group)
        for domain in results.domains
        for group in results.groups(domain)
        if group != "all"
    ]
    pd.concat(tables).assign(protocol=protocol_name(negatives)).reset_index().to_parquet(path)
