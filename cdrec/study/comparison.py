"""Stored runs to a report. Needs neither the models nor torch."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cdrec.data.history import Domain
from cdrec.errors import CdrecError
from cdrec.evaluation.metrics import parse_metric
from cdrec.evaluation.results import STORED_NEGATIVES, protocol_name
from cdrec.report.report import Report, Row
from cdrec.runs.stored import Run
from cdrec.stats.family import compare_family
from cdrec.stats.margin import Margin
from cdrec.study.entrants import Entrant, group_runs

DEFAULT_METRICS = ("recall@10", "ndcg@10")
_EXPOSURE_CUTOFF = 10


def compare_runs(
    paths: Sequence[Path],
    reference: Path,
    metrics: Sequence[str] = DEFAULT_METRICS,
    negatives: int | None = None,
    margin: Margin | None = None,
) -> Report:
    margin, metrics = margin or Margin(), list(dict.fromkeys(metric.lower() for metric in metrics))
    for metric in metrics:
        parse_metric(metric)
    if negatives not in (None, *STORED_NEGATIVES):
        raise CdrecError(
            f"Runs store their ranks among {' and '.join(map(str, STORED_NEGATIVES))} negatives, not {negatives}."
        )
    runs = [Run.load(path) for path in {path.resolve(): path for path in (reference, *paths)}.values()]
    dataset = runs[0].config["dataset"]
    for run in runs:
        if run.config["dataset"]["fingerprint"] != dataset["fingerprint"]:
            raise CdrecError(
                f"{run.path} and {reference} were trained on different datasets (fingerprints "
                f"{run.config['dataset']['fingerprint'][:12]} and {dataset['fingerprint'][:12]}), "
                "so their users cannot be paired."
            )
    entrants = group_runs(runs)
    scores, comparisons = [], []
    for domain in ("target", "source"):
        scoring = [entrant for entrant in entrants if domain in entrant.runs[0].test.domains]
        for group in scoring[0].runs[0].test.groups(domain) if scoring else ():
            place = {"dataset": dataset["name"], "domain": domain, "protocol": _protocol_key(negatives), "group": group}
            tables = {entrant: _seed_tables(entrant, domain, group, metrics, negatives) for entrant in scoring}
            for metric in metrics:
                of_metric = {entrant: table[metric] for entrant, table in tables.items()}
                scores += [place | {"metric": metric} | _score(entrant, table) for entrant, table in of_metric.items()]
                comparisons += [place | {"metric": metric} | row for row in _test(of_metric, entrants, margin)]
    models = [_describe(entrant) for entrant in entrants]
    return Report(
        dataset, protocol_name(negatives), negatives, entrants[0].name, str(margin), models, scores, comparisons
    )


def _protocol_key(negatives: int | None) -> str:
    return "full" if negatives is None else f"{negatives} negatives"


def _seed_tables(
    entrant: Entrant, domain: Domain, group: str, metrics: list[str], negatives: int | None
) -> dict[str, pd.DataFrame]:
    per_seed = [run.test.per_user(domain, group, metrics, negatives) for run in entrant.runs]
    return {metric: pd.concat([table[metric] for table in per_seed], axis=1) for metric in metrics}


def _score(entrant: Entrant, table: pd.DataFrame) -> Row:
    means = table.mean().tolist()
    spread = statistics.stdev(means) if len(means) > 1 and not entrant.config["deterministic"] else None
    return {"model": entrant.name, "users": len(table), "mean": statistics.fmean(means), "seed_sd": spread}


def _test(tables: dict[Entrant, pd.DataFrame], entrants: list[Entrant], margin: Margin) -> list[Row]:
    reference, others = entrants[0], [entrant for entrant in entrants[1:] or entrants if entrant in tables]
    if reference not in tables:
        return []
    identical = [entrant.name for entrant in others if entrant.ranks_like(reference)]
    family = compare_family({entrant.name: tables[entrant] for entrant in others}, tables[reference], margin, identical)
    return [comparison.as_row() | {"reference": reference.name} for comparison in family]


def _describe(entrant: Entrant) -> Row:
    runs, config = entrant.runs, entrant.config

    def mean(values: list[dict[str, Any]], *keys: str) -> Row:
        return {key: statistics.fmean(value[key] for value in values) for key in keys}

    exposures = [run.test.exposure_at("target", _EXPOSURE_CUTOFF) for run in runs]
    return {
        "model": entrant.name,
        "recipe": config["model"],
        "settings": config["settings"],
        "labels": config["labels"] + ["refit"] * config["refit"],
        "deterministic": config["deterministic"],
        "seeds": [run.config["seed"] for run in runs],
        "encoder_seeds": [run.config["encoder"]["seed"] for run in runs if run.config["encoder"]],
        "runs": [str(run.path) for run in runs],
        "exposure": mean(exposures, *exposures[0]),
        "parameters": mean([run.metrics["parameters"] for run in runs], "tuned", "total"),
    } | mean([run.metrics for run in runs], "seconds_per_epoch", "epochs", "seconds")
