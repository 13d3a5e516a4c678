"""A decision in words, for a reader who knows no statistics."""

from cdrec.advice.decision import HITS, METRIC, Decision, GroupEffect, SourceVerdict
from cdrec.comparison.records import Effect, where
from cdrec.data.history import COLD_BELOW
from cdrec.report.prose import data_caveats

PLAIN: dict[Effect, str] = {
    "helps": "helps",
    "hurts": "hurts",
    "no effect": "no effect",
    "inconclusive": "too little data",
}
GROUP_NAMES = {
    "all": "all users",
    "cold": "cold users",
    "regular": "regular users",
    "repeats": "repeat choices",
    "first_time": "first-time choices",
}
COLD = f"Cold users have fewer than {COLD_BELOW} earlier events in the target."
_OPENINGS: dict[Effect, str] = {
    "helps": "helps",
    "hurts": "hurts",
    "no effect": "no effect worth having",
    "inconclusive": "too little data to tell",
}
_NOTABLE_SHARE = 0.1
_NOTABLE_LEAK = 0.02
_FEW_USERS = 500


def all_verdicts(decision: Decision) -> list[SourceVerdict]:
    return [*decision.sources, *filter(None, [decision.all_sources])]


def as_change(difference: float, effect: GroupEffect) -> str:
    """A difference as a share of the score without the source, or as it is where that is 0."""
    return f"{difference / effect['without']:+z.0%}" if effect["without"] else f"{difference:+.3f}"


def likely_range(effect: GroupEffect) -> str:
    return " to ".join(as_change(end, effect) for end in effect["interval"])


def findings(decision: Decision) -> list[str]:
    lines = [_model(decision), *map(_source, all_verdicts(decision))]
    return lines if decision.sources else [*lines, "The data has no source, so there is none to judge."]


def _model(decision: Decision) -> str:
    def hits(model: str) -> str:
        (score,) = where(decision.comparison.scores, model=model, group="all", metric=HITS)
        return f"{score['mean']:.1%}"

    line = (
        f"Use {decision.model_name}. For {hits(decision.model_name)} of the test users, its top ten held an item that "
        "they chose"
    )
    return line + ("." if decision.model == "popularity" else f"; the ten most popular did for {hits('popularity')}.")


def _source(verdict: SourceVerdict) -> str:
    line = (
        f"{verdict['source']}: {_OPENINGS[verdict['verdict']]}. With it the lists score "
        f"{as_change(verdict['difference'], verdict)} (likely {likely_range(verdict)})."
    )
    groups = verdict["groups"]
    if (cold := groups.get("cold")) and "regular" in groups:
        line += f" For cold users: {PLAIN[cold['verdict']]} ({as_change(cold['difference'], cold)})."
    for name, effect in groups.items():
        if name not in ("cold", "regular") and effect["verdict"] in ("helps", "hurts"):
            change = as_change(effect["difference"], effect)
            line += f" For {GROUP_NAMES.get(name, name)}: {effect['verdict']} ({change})."
    return line


def caveats(decision: Decision) -> list[str]:
    """What in the data, or in the time allowed, could mislead."""
    return data_caveats(decision.data) + _of_data(decision) + _of_method(decision)


def _of_data(decision: Decision) -> list[str]:
    data = decision.data
    lines = []
    if data["split"] != "temporal":
        lines.append(
            "The data was not cut at one date, so models could learn from later events. Live results are often lower."
        )
    if (
        data["cross_listed_rows"]
        and not data["cross_listed_rows_kept"]
        and data["later_source_events_of_any_user"] is None
    ):
        lines.append(
            f"Without times, {data['cross_listed_rows']:,} source events on items that the same user has in the "
            "target had to be left out. With times, they could help."
        )
    if data["leaked_test_fraction"] > _NOTABLE_LEAK:
        lines.append(f"A source may give away {data['leaked_test_fraction']:.0%} of the test answers.")
    if data["repeats"] == "drop" and (share := data["repeat_fraction"] or 0) > _NOTABLE_SHARE:
        lines.append(
            f"{share:.0%} of recent events are repeats, and were left out. If you want them recommended, give "
            "--repeats keep."
        )
    if data["cold_item_fraction"] > _NOTABLE_SHARE:
        lines.append(
            f"{data['cold_item_fraction']:.0%} of the test events are on items that are new to the target, which "
            "models can recommend only by their content (--meta), and less well."
        )
    if (share := data["test_users_without_training"] / data["test_users"]) > 2 * _NOTABLE_SHARE:
        lines.append(f"{share:.0%} of the test users have no training events in the target.")
    if data["test_users"] < _FEW_USERS:
        lines.append(f"There are only {data['test_users']:,} test users, so only large effects can show.")
    return lines


def _of_method(decision: Decision) -> list[str]:
    lines = []
    rivals = where(decision.comparison.comparisons, group="all", metric=METRIC, verdict="better")
    if rivals:
        names = ", ".join(row["model"] for row in rivals)
        lines.append(f"The test does not confirm the choice: there, these did better: {names}.")
    if len(decision.sources) > 1:
        lines.append(
            "A source is judged by what it adds to the others. Two that hold the same news can each add nothing."
        )
    savings = ["only a sample of the users was tested"] * decision.is_sample
    savings += [f"{decision.measured_with} was trained once, so luck in training is not covered"] * (
        decision.seeds == 1 and decision.measured_with == "fusion"
    )
    savings += [f"these were not tried: {', '.join(decision.skipped)}"] * bool(decision.skipped)
    return lines + [f"To save time, {'; '.join(savings)}. More --minutes mend that."] * bool(savings)
