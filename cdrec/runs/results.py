"""A run's test results: its stored ranks where they suffice, and else a new ranking by its model."""

from dataclasses import replace
from pathlib import Path

from cdrec.data.split import Split
from cdrec.evaluation.results import STORED_DEPTH, STORED_NEGATIVES, Results
from cdrec.runs.stored import Run


def results_for(
    run: Run,
    negatives: int | None,
    depth: int,
    data: Path | None = None,
    recipe_file: Path | None = None,
    device: str = "auto",
) -> Results:
    if run.is_final or (negatives in (None, *STORED_NEGATIVES) and depth <= STORED_DEPTH):
        return run.test
    # Only this path needs torch.
    from cdrec.evaluation.evaluator import evaluate
    from cdrec.runs.loading import load_model
    from cdrec.training.memory import memory_advice

    loaded = load_model(run, data, recipe_file, device)
    with memory_advice():
        counts = [negatives] if negatives else []
        results = evaluate(loaded.scorers, loaded.dataset, Split.TEST, loaded.device, counts, depth, run.test.domains)
    return replace(results, segments=run.test.segments)
