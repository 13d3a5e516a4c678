"""Stored runs, and other toolkits' results, to a report. Needs neither the models nor torch."""

from collections.abc import Sequence
from pathlib import Path

from cdrec.data.audit import describe
from cdrec.data.history import DOMAINS
from cdrec.errors import CdrecError
from cdrec.evaluation.metrics import DEFAULT_METRICS, parse_metric
from cdrec.evaluation.results import protocol_name, require_stored
from cdrec.report.report import Report, Row
from cdrec.runs.stored import Run
from cdrec.stats.margin import Margin
from cdrec.study.entrants import Entrant, group_runs
from cdrec.study.outsiders import KnownSplit, read_outsiders
from cdrec.study.scoreboard import Scoreboard


def compare_runs(
    paths: Sequence[Path | str],
    reference: Path | str,
    metrics: Sequence[str] = (),
    negatives: int | None = None,
    margin: Margin | None = None,
    data: Path | None = None,
    qrels: Path | None = None,
) -> Report:
    """A path is a run's folder, a file of another toolkit, or `NAME=FILE`. `reference` is a path or a model's name."""
    margin, metrics = margin or Margin(), list(dict.fromkeys(metric.lower() for metric in metrics or DEFAULT_METRICS))
    for metric in metrics:
        parse_metric(metric)
    reference_path = _named(reference)[1]
    given = {
        path.resolve(): (name, path)
        for name, path in map(_named, [reference, *paths] if reference_path.exists() else paths)
    }
    for _, path in given.values():
        if not path.exists():
            raise CdrecError(f"{path} does not exist.")
    runs = [Run.load(path) for _, path in given.values() if not path.is_file()]
    files = [(name, path) for name, path in given.values() if path.is_file()]
    _require_one_dataset(runs)
    if runs:
        require_stored(negatives)
    if qrels and (runs or data):
        raise CdrecError("--qrels is for files of other toolkits alone. A cdrec run or --data has its own test cases.")
    split = KnownSplit(runs[0] if runs else None, data, qrels)
    trained, outsiders = group_runs(runs, alone=not files), read_outsiders(files, split, metrics, negatives)
    entrants: list[Entrant] = [*trained, *outsiders]
    names = [entrant.name for entrant in entrants]
    if twice := [name for name in names if names.count(name) > 1]:
        raise CdrecError(f"Two models are named {twice[0]!r}. Give the file another name, as NAME=FILE.")
    chosen = _reference(entrants, reference, reference_path)
    entrants.sort(key=lambda entrant: entrant is not chosen)
    dataset = runs[0].config["dataset"] if runs else describe(split.dataset) if split.dataset else {"name": "Results"}
    scores, comparisons = list[Row](), list[Row]()
    for domain in reversed(DOMAINS):
        board = Scoreboard(entrants, dataset["name"], domain, metrics, negatives)
        comparisons += board.test([(entrant, chosen) for entrant in entrants[1:] or entrants], margin)
        scores += board.scores()
    models = [entrant.describe() for entrant in entrants]
    return Report(dataset, protocol_name(negatives), negatives, chosen.name, str(margin), models, scores, comparisons)


def _named(argument: Path | str) -> tuple[str | None, Path]:
    name, _, file = str(argument).partition("=")
    return (name, Path(file)) if file and not Path(argument).exists() else (None, Path(argument))


def _require_one_dataset(runs: list[Run]) -> None:
    for run in runs:
        ours, first = (each.config["dataset"]["fingerprint"] for each in (run, runs[0]))
        if ours != first:
            raise CdrecError(
                f"{run.path} and {runs[0].path} were trained on different datasets (fingerprints "
                f"{ours[:12]} and {first[:12]}), so their users cannot be paired."
            )


def _reference(entrants: list[Entrant], reference: Path | str, path: Path) -> Entrant:
    matches = [entrant for entrant in entrants if path.resolve() in [each.resolve() for each in entrant.paths]]
    matches = matches or [entrant for entrant in entrants if entrant.name == str(reference)]
    if len(matches) != 1:
        problem = "holds several models" if matches else "is not a cdrec run, a file or a model's name"
        raise CdrecError(
            f"The reference {reference} {problem}. Name one of: {', '.join(each.name for each in matches or entrants)}."
        )
    return matches[0]
