"""Put each user's events in order, and assign every row to training, validation or test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cdrec.data.dataset import Split
from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import DOMAINS, Domain, place_in_group, stable_sort
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.errors import CdrecError

_FOR_TIES, _FOR_SPLIT = 1, 3  # and the next number for the target
_FOR_WINDOWS, _FOR_COLD_USERS = 5, 6
_DAY = 86_400


def chosen_split(rows: Rows, settings: PrepareSettings) -> PrepareSettings:
    """`auto` is temporal, unless the target's times say nothing or its test rows are given."""
    if settings.split != "auto":
        return settings
    times = rows.frames["target"]["time"]
    by_time = times.min() < times.max() and Split.TEST not in rows.column("target", "split")
    return replace(settings, split="temporal" if by_time else "random")


def order_events(rows: Rows, ties: str) -> None:
    """Number each user's events across both domains, and sort the frames by user and that number."""
    user, time, columns = rows.both("user"), rows.both("time"), rows.frames["target"].columns
    if ties == "hash":
        sequence = np.argsort(
            np.concatenate([rows.hashes(domain, _FOR_TIES + side) for side, domain in enumerate(DOMAINS)])
        )
    else:
        sequence = np.argsort(rows.both("place")) if "place" in columns else np.arange(len(user))
    sequence = stable_sort(sequence, _dense_ranks(np.nan_to_num(time, nan=-np.inf, neginf=-np.inf)))
    if "sequence" in columns:
        sequence = stable_sort(sequence, rows.both("sequence"))
    sequence = stable_sort(sequence, user)
    order, n_source = place_in_group(user[sequence]).astype(np.int32), len(rows.frames["source"])
    for domain, mine, first in zip(DOMAINS, (sequence < n_source, sequence >= n_source), (0, n_source), strict=True):
        rows.frames[domain] = (
            rows.frames[domain].take(sequence[mine] - first).reset_index(drop=True).assign(order=order[mine])
        )


def _dense_ranks(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, sort=True)[0]


def assign_splits(rows: Rows, settings: PrepareSettings) -> None:
    """A domain that came with a test file keeps it, and only has validation rows cut from its training rows."""
    if settings.split in _OF_BOTH_DOMAINS:
        _OF_BOTH_DOMAINS[settings.split](rows)
        return
    if settings.split == "cold-user":
        _hold_out_users(rows, settings)
        return
    for side, domain in enumerate(DOMAINS):
        if domain == "target" or settings.split_source:
            split = rows.column(domain, "split").copy()
            for held_out, share in ((Split.TEST, 1 / 10), (Split.VALID, 1 / 9)):
                if held_out not in split:
                    free = np.flatnonzero(split == Split.TRAIN)
                    if settings.split == "random":
                        chosen = np.argsort(rows.hashes(domain, _FOR_SPLIT + side)[free])[: round(share * len(free))]
                    else:
                        chosen = _last_of_each_user(rows.column(domain, "user")[free])
                    split[free[chosen]] = held_out
            rows.frames[domain]["split"] = split
    if settings.split == "leave-one-out" and _has_times(rows, "target"):
        _withhold_later_source_events(rows)


def _hold_out_users(rows: Rows, settings: PrepareSettings) -> None:
    """Validation users are as cold as test users, so that early stopping and tuning serve the same task."""
    if settings.split_source or Split.TEST in rows.both("split"):
        raise CdrecError("--split cold-user makes its own test rows, so it takes no test file and no --split-source.")
    shared = np.flatnonzero(rows.is_shared_user())
    shared = shared[np.argsort(mix(_FOR_COLD_USERS, hash_ids(rows.user_ids, rows.seed))[shared])]
    each, split = round(settings.cold_share * len(shared) / 2), np.full(len(rows.user_ids), Split.TRAIN, np.int8)
    split[shared[:each]], split[shared[each : 2 * each]] = Split.TEST, Split.VALID
    rows.frames["target"]["split"] = split[rows.column("target", "user")]


def _last_of_each_user(user: np.ndarray) -> np.ndarray:
    """A user's only remaining row stays in training."""
    return np.flatnonzero((np.diff(user, append=-1) != 0) & (np.diff(user, prepend=-1) == 0))


def _has_times(rows: Rows, domain: Domain) -> bool:
    missing = np.isnan(rows.column(domain, "time"))
    if missing.any() and not missing.all():
        raise CdrecError(
            f"{missing.sum():,} {domain} rows have no time, so a time-based split cannot place them. "
            "Fill them in or remove them, or use --split random."
        )
    return not missing.any()


def _require_times(rows: Rows, domain: Domain, fix: str) -> None:
    if not _has_times(rows, domain):
        raise CdrecError(
            f"A split by time needs times in both domains, and the {domain} has none, so its events could lie in the "
            f"future. Name their column with --time-column, or {fix}."
        )


def _withhold_later_source_events(rows: Rows) -> None:
    _require_times(rows, "source", "hold out random events with --time-column none")
    source, target = (rows.frames[domain] for domain in DOMAINS)
    held_out = target[target["split"] != Split.TRAIN]
    horizon = np.full(len(rows.user_ids), np.inf)
    np.minimum.at(horizon, held_out["user"].to_numpy(), held_out["order"].to_numpy(float))
    source.loc[(source["order"] > horizon[source["user"]]) & (source["split"] != Split.TEST), "split"] = (
        Split.WITHHELD.value
    )


def _require_whole_timelines(rows: Rows, split: str) -> None:
    for domain in DOMAINS:
        _require_times(rows, domain, "use --split random")
        if Split.TEST in rows.column(domain, "split"):
            raise CdrecError(
                f"--split {split} makes its own test rows, so it cannot be combined with a test file. "
                "Use --split leave-one-out or random."
            )


def _split_at_two_moments(rows: Rows) -> None:
    """The moments cut the target's rows 8:1:1, as nearly as equal times allow, and cut the source too."""
    _require_whole_timelines(rows, "temporal")
    times = rows.column("target", "time")
    valid_after, test_after = np.quantile(times, [0.8, 0.9], method="lower")
    # Where many rows share a time, a moment steps back so that rows are left after it.
    test_after = min(test_after, times.max(where=times < times.max(), initial=-np.inf))
    valid_after = min(valid_after, times.max(where=times < test_after, initial=-np.inf))
    if valid_after == -np.inf:
        raise CdrecError("A temporal split needs three different times in the target. Use --split random.")
    for frame in rows.frames.values():
        frame["split"] = np.searchsorted([valid_after, test_after], frame["time"]).astype(np.int8)


def _events_after(rows: Rows) -> np.ndarray:
    """For each row, how many later events its user has in both domains."""
    user = rows.both("user")
    return np.bincount(user)[user] - 1 - rows.both("order")


def _hold_out_last_events(rows: Rows) -> None:
    """A user's first event stays in training."""
    _require_whole_timelines(rows, "next-item")
    later, can_go = _events_after(rows), rows.both("order") > 0
    split = np.select([can_go & (later == 0), can_go & (later == 1)], [Split.TEST, Split.VALID], Split.TRAIN)
    rows.assign("split", split.astype(np.int8))


def cut_windows(rows: Rows, settings: PrepareSettings) -> None:
    """C2DSR's protocol. Windows count from a user's first event, and the user's latest is held out."""
    _require_whole_timelines(rows, "windows")
    user, time = rows.both("user"), pd.Series(rows.both("time"))
    window = ((time - time.groupby(user).transform("min")) // (settings.window_days * _DAY)).to_numpy(np.int32)
    keys, distinct = pd.factorize(user.astype(np.int64) << 32 | window)
    fewest = np.minimum(*(np.bincount(own, minlength=len(distinct)) for own in rows.by_domain(keys).values()))
    is_short = (fewest[keys] < settings.min_window) | (np.bincount(keys)[keys] < 2)
    latest = pd.Series(np.where(is_short, -1, window)).groupby(user).transform("max").to_numpy()
    for_test = mix(_FOR_WINDOWS, hash_ids(rows.user_ids, rows.seed))[user] % 2 == 1
    split = np.select([window != latest, for_test], [Split.TRAIN, Split.TEST_INPUT], Split.VALID_INPUT)
    rows.assign("sequence", window)
    rows.assign("split", split.astype(np.int8))
    rows.remove(f"windows with fewer than {settings.min_window} rows of a domain", rows.by_domain(is_short))


def _hold_out_window_ends(rows: Rows) -> None:
    split, is_last = rows.both("split"), _events_after(rows) == 0
    split[is_last & (split == Split.VALID_INPUT)] = Split.VALID
    split[is_last & (split == Split.TEST_INPUT)] = Split.TEST
    rows.assign("split", split)


_OF_BOTH_DOMAINS = {
    "temporal": _split_at_two_moments,
    "next-item": _hold_out_last_events,
    "windows": _hold_out_window_ends,
}
