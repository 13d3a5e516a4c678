"""Compare stored runs and other toolkits' results. Needs neither the models nor torch."""

from collections.abc import Sequence
from pathlib import Path

from cdrec.comparison.external import KnownSplit, read_external
from cdrec.comparison.records import EFFECTS, ComparisonRow, DatasetName, Report, Score, SourceEffect
from cdrec.comparison.scoreboard import Scoreboard
from cdrec.comparison.systems import SourcePair, System, group_runs, source_pairs
from cdrec.data.audit import DatasetFacts, describe
from cdrec.data.history import DOMAINS
from cdrec.data.readers.segments import read_segments
from cdrec.data.readers.tables import Input
from cdrec.errors import CdrecError
from cdrec.evaluation.metrics import DEFAULT_METRICS, parse_metric
from cdrec.evaluation.results import Segments, protocol_name, require_stored, segment_groups
from cdrec.runs.stored import Run
from cdrec.spelling import name_and_path
from cdrec.stats.margin import Margin


def compare_runs(
    paths: Sequence[Path | str],
    reference: Path | str,
    metrics: Sequence[str] = (),
    negatives: int | None = None,
    margin: Margin | None = None,
    data: Path | None = None,
    qrels: Path | None = None,
    segments: Input | None = None,
) -> Report:
    """Score the models on one dataset, and test each against the reference.

    A path is a run's folder, a file of another toolkit, or `NAME=FILE`. `reference` is a path or a model's name.
    """
    margin = margin or Margin()
    metrics = list(dict.fromkeys(metric.lower() for metric in metrics or DEFAULT_METRICS))
    for metric in metrics:
        parse_metric(metric)
    reference_path = name_and_path(reference)[1]
    given = {
        path.resolve(): (name, path)
        for name, path in map(name_and_path, [reference, *paths] if reference_path.exists() else paths)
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
    trained = group_runs(runs, alone=not files)
    external = read_external(files, split, metrics, negatives)
    systems: list[System] = [*trained, *external]
    names = [system.name for system in systems]
    if twice := [name for name in names if names.count(name) > 1]:
        raise CdrecError(f"Two models are named {twice[0]!r}. Give the file another name, as NAME=FILE.")
    chosen = _reference(systems, reference, reference_path)
    systems.sort(key=lambda system: system is not chosen)
    groups = _segments(segments, systems[0], runs, split, metrics, negatives)
    return compare_systems(systems, _dataset_record(split), metrics, negatives, margin, groups, source_pairs(trained))


def compare_systems(
    systems: Sequence[System],
    dataset: DatasetFacts | DatasetName,
    metrics: list[str],
    negatives: int | None,
    margin: Margin,
    segments: Segments,
    pairs: Sequence[SourcePair],
) -> Report:
    """Test each system against the first, and each pair for the effect of its sources."""
    reference = systems[0]
    scores: list[Score] = []
    comparisons: list[ComparisonRow] = []
    effects: list[SourceEffect] = []
    for domain in reversed(DOMAINS):
        board = Scoreboard(systems, dataset["name"], domain, metrics, negatives, segments)
        comparisons += board.test([(system, reference) for system in systems[1:] or systems], margin)
        scores += board.scores()
        effects += _source_effects(board, pairs, margin) if domain == "target" else []
    models = [system.describe() for system in systems]
    protocol = protocol_name(negatives)
    return Report(dataset, protocol, negatives, reference.name, str(margin), models, scores, comparisons, effects)


def _source_effects(board: Scoreboard, pairs: Sequence[SourcePair], margin: Margin) -> list[SourceEffect]:
    """The tests of models against themselves without the named sources, as one family."""
    names = {(more.name, fewer.name): source for more, fewer, source in pairs}
    return [
        {**row, "source": names[row["model"], row["reference"]], "effect": EFFECTS[row["verdict"]]}
        for row in board.test([(more, fewer) for more, fewer, _ in pairs], margin)
    ]


def _segments(
    table: Input | None, system: System, runs: list[Run], split: KnownSplit, metrics: list[str], negatives: int | None
) -> Segments:
    """The segments of the given table, or else those of the dataset."""
    if table is not None:
        users = system.per_user("target", metrics, negatives)[metrics[0]].index
        return segment_groups(read_segments(table, users))
    if runs:
        return next((run.test.segments for run in runs if run.test.segments), {})
    return segment_groups(split.dataset.segments) if split.dataset else {}


def _dataset_record(split: KnownSplit) -> DatasetFacts | DatasetName:
    if split.run:
        return split.run.config["dataset"]
    return describe(split.dataset) if split.dataset else DatasetName(name="Results")


def _require_one_dataset(runs: list[Run]) -> None:
    for run in runs:
        ours, first = (each.config["dataset"]["fingerprint"] for each in (run, runs[0]))
        if ours != first:
            raise CdrecError(
                f"{run.path} and {runs[0].path} were trained on different datasets (fingerprints "
                f"{ours[:12]} and {first[:12]}), so their users cannot be paired."
            )


def _reference(systems: list[System], reference: Path | str, path: Path) -> System:
    matches = [system for system in systems if path.resolve() in [each.resolve() for each in system.paths]]
    matches = matches or [system for system in systems if system.name == str(reference)]
    if len(matches) != 1:
        problem = "holds several models" if matches else "is not a cdrec run, a file or a model's name"
        raise CdrecError(
            f"The reference {reference} {problem}. Name one of: {', '.join(each.name for each in matches or systems)}."
        )
    return matches[0]
