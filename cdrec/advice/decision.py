"""From the candidates' runs to a decision. Validation chooses, and the test confirms."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypedDict

from cdrec.advice.candidates import Candidate
from cdrec.advice.trials import Trials
from cdrec.comparison.compare import compare_systems
from cdrec.comparison.records import Effect, Report, SourceEffect, where
from cdrec.comparison.systems import SourcePair, TrainedSystem
from cdrec.data.audit import Audit, audit
from cdrec.evaluation.results import Segments
from cdrec.stats.margin import Margin
from cdrec.stats.paired import Interval
from cdrec.training.stage import STOPPING_METRIC

METRIC = STOPPING_METRIC
HITS = "hr@10"
TOGETHER = "all sources together"


class GroupEffect(TypedDict):
    """What a source adds to NDCG@10 for one group of test users."""

    users: int
    without: float
    difference: float
    interval: Interval
    verdict: Effect


class SourceVerdict(GroupEffect):
    """What a source adds for all test users, and for each group."""

    source: str
    validation_difference: float
    groups: dict[str, GroupEffect]


@dataclass(frozen=True)
class Decision:
    """The content of an advice's report.json."""

    model: str  # the recipe to use
    model_name: str  # with its sources, as the comparison names it
    model_sources: list[str]
    settings: dict[str, Any]
    measured_with: str  # the recipe that the sources were tried on
    sources: list[SourceVerdict]
    all_sources: SourceVerdict | None  # against none, where there are several
    validation: dict[str, float]  # NDCG@10 by model
    seeds: int
    is_sample: bool
    skipped: list[str]
    data: Audit
    comparison: Report


def best_on_validation(trials: Trials) -> Candidate:
    """The candidate with the highest validation score and, among equals, the fewest sources."""
    return max(trials.runs, key=lambda each: (_validation(trials, each), -len(each.sources)))


def decide(trials: Trials, segments: Segments) -> Decision:
    chosen = best_on_validation(trials)
    ablation = trials.ablation
    systems = {each: TrainedSystem(each.name, trials.runs[each]) for each in (chosen, *trials.runs)}
    lacking = list(ablation.without.items()) + [(TOGETHER, ablation.alone)] * (len(ablation.without) > 1)
    pairs = [SourcePair(systems[ablation.whole], systems[other], source) for source, other in lacking]
    facts = trials.runs[chosen][0].config["dataset"]
    report = compare_systems(list(systems.values()), facts, [HITS, METRIC], None, Margin(), segments, pairs)
    verdicts = [
        _verdict(
            where(report.source_effects, reference=other.name, metric=METRIC),
            _validation(trials, ablation.whole) - _validation(trials, other),
        )
        for _, other in lacking
    ]
    count = len(ablation.without)
    return Decision(
        model=chosen.recipe,
        model_name=chosen.name,
        model_sources=list(chosen.sources),
        settings=chosen.settings,
        measured_with=ablation.whole.recipe,
        sources=verdicts[:count],
        all_sources=next(iter(verdicts[count:]), None),
        validation={each.name: _validation(trials, each) for each in systems},
        seeds=len(trials.runs[ablation.whole]),
        is_sample=trials.plan["users"] is not None,
        skipped=[each.name for each in trials.skipped],
        data=audit(trials.dataset),
        comparison=report,
    )


def _validation(trials: Trials, candidate: Candidate) -> float:
    return fmean(run.metrics["valid"][METRIC] for run in trials.runs[candidate])


def _verdict(rows: list[SourceEffect], on_validation: float) -> SourceVerdict:
    """A source's verdict. For all users, a gain or a loss counts only if validation shows one too."""
    groups = {
        row["group"]: GroupEffect(
            users=row["users"],
            without=row["reference_mean"],
            difference=row["difference"],
            interval=row["interval"],
            verdict=row["effect"],
        )
        for row in rows
    }
    overall = groups.pop("all")
    groups.pop("new_items", None)  # its scores are so near 0 that a change in percent misleads
    if overall["verdict"] in ("helps", "hurts") and overall["difference"] * on_validation <= 0:
        overall["verdict"] = "inconclusive"
    return {"source": rows[0]["source"], **overall, "validation_difference": on_validation, "groups": groups}
