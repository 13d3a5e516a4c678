"""What a report says in words: findings, caveats and method."""

from itertools import product

from cdrec.comparison.records import ComparisonRow, DatasetName, Report, distinct, has_facts, is_trained, where
from cdrec.data.audit import DatasetFacts
from cdrec.data.history import COLD_BELOW
from cdrec.stats.family import Verdict

_PHRASES: dict[Verdict, str] = {
    "better": "Better than",
    "worse": "Worse than",
    "equivalent": "Equivalent to",
    "inconclusive": "Inconclusive against",
}


def metric_title(metric: str) -> str:
    return metric.capitalize() if metric.startswith(("recall", "precision")) else metric.upper()


def group_title(group: str) -> str:
    return {"first_time": "first-time", "new_items": "new items"}.get(group, group)


def relative_change(row: ComparisonRow) -> str:
    """A difference as a share of the reference's mean, or as it is where that is 0."""
    return f"{row['difference'] / row['reference_mean']:+.1%}" if row["reference_mean"] else f"{row['difference']:+.4f}"


def source_findings(report: Report) -> list[str]:
    """A sentence for each model that was run with and without a source, by the report's last metric."""
    rows = where(report.source_effects, group="all")
    return [
        f"The effect of {row['source']} on {row['model']}: {row['effect']} "
        f"({relative_change(row)} in {metric_title(row['metric'])})."
        for row in rows
        if row["metric"] == rows[-1]["metric"]
    ]


def verdicts(report: Report, group: str, metric: str) -> str:
    """Sentences that list the models by verdict, for one user group and metric in the target."""
    rows = where(report.comparisons, domain="target", group=group, metric=metric)
    return " ".join(
        f"{phrase} {report.reference}: {', '.join(models)}."
        for verdict, phrase in _PHRASES.items()
        if (models := distinct(row["model"] for row in where(rows, verdict=verdict)))
    )


def findings(report: Report) -> list[str]:
    return source_findings(report) + [
        f"{metric_title(metric)}, {group} users. {sentences}"
        for group, metric in product(("all", "cold"), distinct(row["metric"] for row in report.comparisons))
        if (sentences := verdicts(report, group, metric))
    ]


def caveats(report: Report) -> list[str]:
    """Warnings about the data, the protocol and the models that limit what the figures show."""
    return data_caveats(report.dataset) + protocol_caveats(report) + model_caveats(report)


def data_caveats(dataset: DatasetFacts | DatasetName) -> list[str]:
    if not has_facts(dataset):
        return []
    lines = []
    if rows := dataset["cross_listed_rows_kept"]:
        lines.append(
            f"The source keeps {rows:,} cross-listed rows, which give away held-out items. "
            "These figures are no evidence of transfer."
        )
    if rows := dataset["possible_copies_kept"]:
        lines.append(
            f"The source keeps {rows:,} rows that may be copies of target rows. "
            "If they are, they give away held-out items."
        )
    if dataset["review_copies_kept"]:
        lines.append("Copies of one review were kept, so a training copy can give away a held-out one.")
    if rows := dataset["target_rows_of_dropped_users"]:
        lines.append(
            f"Only shared users were kept. That left out {rows:,} target rows "
            f"({rows / (rows + dataset['target']['interactions']):.0%}), which a target-only model could have learned "
            "from. A gain from the source here may be smaller than the gain from keeping all users."
        )
    return lines


def protocol_caveats(report: Report) -> list[str]:
    lines = []
    if report.negatives and has_facts(report.dataset) and report.negatives >= report.dataset["target"]["items"]:
        lines.append(f"The target has too few items for {report.protocol}, so each case is ranked among all there are.")
    elif report.negatives:
        lines.append(
            f"Each test item is ranked among {report.protocol}. "
            "These figures are far higher than those of full ranking."
        )
    if small := where(report.comparisons, verdict="inconclusive", too_little_data=True):
        lines.append(
            f"In {len(small)} of {len(report.comparisons)} comparisons the data is too small to decide: no difference "
            "was found, yet even a difference of zero would not have shown equivalence at this margin."
        )
    return lines


def model_caveats(report: Report) -> list[str]:
    lines = [line for model in report.models for line in model.get("caveats", ())]
    if single := [model["model"] for model in report.models if len(model["seeds"]) == 1 and not model["deterministic"]]:
        lines.append(f"One seed only, so training noise is not covered: {', '.join(single)}.")
    if sharing := [
        model["model"] for model in report.models if len({*model["encoder_seeds"]}) < len(model["encoder_seeds"])
    ]:
        lines.append(f"Seeds share a pre-trained encoder, so pre-training noise is not covered: {', '.join(sharing)}.")
    versions = sorted({version for model in report.models if is_trained(model) for version in model["versions"]})
    if len(versions) > 1:
        lines.append(f"The runs come from different versions of cdrec: {', '.join(versions)}.")
    if linked := [model["model"] for model in report.models if "item links" in model["labels"]]:
        lines.append(
            f"Item links were used by {', '.join(linked)}. "
            "Amazon computed its links from all purchases, held-out ones included."
        )
    return lines


def method(opening: str, margin: str) -> str:
    """The paragraph that describes the significance tests."""
    return (
        f"{opening} The unit is the user; cold users have fewer than {COLD_BELOW} "
        "training interactions in the domain. Differences are model minus reference, with a two-sided paired t-test. "
        f"Equivalence is a paired TOST with a margin of {margin}. Holm's method corrects each of the two over "
        "the models, for one domain, metric and user group, at the 5% level. With several seeds, the standard error "
        "includes each model's seed variance. Intervals and smallest margins are not corrected. "
        "Inconclusive does not mean equivalent."
    )
