"""The protocol of a split: which rows are held out, what a model may read for a case, and how to imitate that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from cdrec.data.arrays import place_in_group
from cdrec.data.history import DOMAINS, TARGET_ONLY, Domain, History
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import BEFORE_TEST, BEFORE_VALID, Split, Splits
from cdrec.errors import CdrecError
from cdrec.registry import class_in

FOLDS = 10
QUANTILES = [0.8, 0.9]  # of the target's times, at which validation and test begin
_MOST_CUT = 0.35  # of the rows, by hold-outs that build on each other


class Cut(NamedTuple):
    """An inner hold-out, as masks over a history's rows in some of its domains."""

    cases: dict[Domain, np.ndarray]
    hidden: dict[Domain, np.ndarray]  # the cases, and whatever else a model must not see for them


@dataclass(frozen=True)
class Protocol:
    """The base class of splits. A subclass implements `assign`, and declares what differs from these defaults.

    The declarations decide what models read and how fusion's hold-outs are cut, so a wrong one costs accuracy or leaks.
    """

    settings: PrepareSettings

    by_time: ClassVar[bool] = False  # given times, a user's cases come after that user's other events
    ends_at_one_moment: ClassVar[bool] = False  # no training row is later than any case
    predicts_next_event: ClassVar[bool] = False  # a case is a user's next event, in whichever domain
    holds_out_users: ClassVar[bool] = False  # the users of the cases have no other target rows
    holds_out_items: ClassVar[bool] = False  # cases are of items without rows, and are ranked among such items alone
    needs_source: ClassVar[bool] = False
    options: ClassVar[tuple[str, ...]] = ()  # the fields of `PrepareSettings` that only this split reads

    @property
    def keeps_repeats(self) -> bool:
        """Whether a user can choose an item again, which then stays in the user's list."""
        return self.settings.repeats == "keep"

    @property
    def case_domains(self) -> tuple[Domain, ...]:
        """The domains whose cases stop training."""
        return DOMAINS if self.predicts_next_event else TARGET_ONLY

    def select_rows(self, rows: Rows) -> None:
        """Remove the rows that this split cannot use. It runs after the filters, on rows in the files' order."""

    def assign(self, rows: Rows) -> None:
        """Set the `split` column of the rows, which are sorted by user and `order`.

        All are `Split.TRAIN` at first, but for given cases. The target must get validation and test rows.
        Source rows that no model may see, such as those after a cut, get `Split.WITHHELD`, or `Split.VALID` and
        `Split.TEST` if they are to be cases too.
        """
        raise NotImplementedError

    def known_before(self, cases: Split) -> Splits:
        """The rows whose items leave the list when these cases are ranked."""
        return BEFORE_TEST if cases == Split.TEST else BEFORE_VALID

    def readable(self, cases: Split, learnt: Splits, has_times: bool) -> Splits:
        """The rows that every model reads for these cases: by time all earlier ones, and else those it learnt from."""
        return self.known_before(cases) if self.by_time and has_times else learnt

    def inner_cuts(self, history: History, rng: np.random.Generator) -> Iterator[Cut]:
        """Hold-outs within the training rows that imitate this split, for fusion's ranker to learn from.

        By default they are the last periods, users' last events or random tenths, as the declarations say. Cuts by
        time come latest first, and each hides all that the one before hid.
        """
        if self.ends_at_one_moment:
            return _last_periods(history)
        if history.by_time:
            return _last_events(history)
        return folds_of_target(rng.permutation(len(history.target)) % FOLDS)

    def sequence_numbers(self, user: pd.Series, time: pd.Series) -> np.ndarray | None:
        """Which of its user's sequences each event is in. None where a user's events are one sequence."""
        return None


def protocol_of(settings: PrepareSettings) -> Protocol:
    """The protocol of the settings' split. `auto` has the base class's defaults, until it is settled."""
    kind = Protocol if settings.split == "auto" else class_in(__package__, settings.split, Protocol)
    return kind(settings)


def folds_of_target(fold: np.ndarray) -> Iterator[Cut]:
    for number in range(FOLDS):
        yield Cut({"target": fold == number}, {"target": fold == number})


def steps_from_end(user: np.ndarray) -> np.ndarray:
    """Each event's place from its user's end, from 0. A first event gets -1, and is never held out."""
    return np.where(place_in_group(user) == 0, -1, place_in_group(user[::-1])[::-1])


def steps_from_end_of_both(rows: Rows) -> np.ndarray:
    """`steps_from_end` over a user's events of both domains, for the source's rows and then the target's."""
    user = rows.both("user")
    counts = np.bincount(user)
    return steps_from_end(np.repeat(np.arange(len(counts)), counts))[
        (np.cumsum(counts) - counts)[user] + rows.both("order")
    ]


def periods(times: np.ndarray, moments: list[float]) -> np.ndarray:
    """Each time's part: training up to the first moment, validation up to the second, then test."""
    return np.searchsorted(moments, times).astype(np.int8)


def _last_periods(history: History) -> Iterator[Cut]:
    moments = np.quantile(history.target.time, QUANTILES).tolist()
    parts = {domain: periods(history[domain].time, moments) for domain in DOMAINS}
    for part in (Split.TEST, Split.VALID):
        yield Cut({"target": parts["target"] == part}, {domain: own >= part for domain, own in parts.items()})


def _last_events(history: History) -> Iterator[Cut]:
    domains = history.next_domains
    events = history.timeline(domains)
    steps = steps_from_end(events.user)
    horizon = np.full(history.n_users, np.inf)
    for number in range(FOLDS):
        if number and ((steps >= 0) & (steps <= number)).mean() > _MOST_CUT:
            break
        chosen = events.select(steps == number)
        asked = np.full(history.n_users, -1)
        horizon[chosen.user] = asked[chosen.user] = chosen.order
        yield Cut(
            {each: history[each].order == asked[history[each].user] for each in domains},
            {each: history[each].order >= horizon[history[each].user] for each in DOMAINS},
        )


def has_times(rows: Rows, domain: Domain) -> bool:
    """Whether all of the domain's rows have times. If only some do, that is an error."""
    missing = np.isnan(rows.column(domain, "time"))
    if missing.any() and not missing.all():
        whose = f" (in {rows.source_of(missing.argmax())})" if domain == "source" and len(rows.sources) > 1 else ""
        raise CdrecError(
            f"{missing.sum():,} {domain} rows{whose} have no time, so a time-based split cannot place them. "
            "Fill them in or remove them, or use --split random."
        )
    return not missing.any()


def require_times(rows: Rows, domain: Domain, fix: str) -> None:
    if not has_times(rows, domain):
        raise CdrecError(
            f"A split by time needs times in both domains, and the {domain} has none, so its events could lie in the "
            f"future. Name their column with --time-column, or {fix}."
        )


def require_whole_timelines(rows: Rows) -> None:
    """Refuse rows without times, and test files."""
    for domain in DOMAINS:
        require_times(rows, domain, "use --split random")
    refuse_given_cases(rows)


def refuse_given_cases(rows: Rows) -> None:
    if np.isin(rows.both("split"), [Split.VALID, Split.TEST]).any():
        raise CdrecError(
            f"--split {rows.settings.split} makes its own test rows, so it cannot be combined with a test file or a "
            "validation file. Use --split leave-one-out or random."
        )


def hold_out_in_turn(rows: Rows, choose: Callable[[Domain, np.ndarray, Split], np.ndarray]) -> None:
    """Take test rows, unless they are given, and then validation rows. `choose` picks among the training rows."""
    for domain in DOMAINS if rows.settings.split_source else TARGET_ONLY:
        split = rows.column(domain, "split").copy()
        for part in (Split.TEST, Split.VALID):
            if part not in split:
                free = np.flatnonzero(split == Split.TRAIN)
                split[free[choose(domain, free, part)]] = part
        rows.frames[domain]["split"] = split
