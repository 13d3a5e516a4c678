"""Put each user's events in order, and assign every row to training, validation or test."""

import numpy as np
import pandas as pd

from cdrec.data.dataset import Split
from cdrec.data.history import DOMAINS, Domain, place_in_group
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.errors import CdrecError

_FOR_TIES, _FOR_SPLIT = 1, 3  # and the next number for the target


def order_events(rows: Rows, ties: str) -> None:
    """Number each user's events across both domains, and sort the frames by user and that number."""
    user, time = (np.concatenate([rows.column(domain, name) for domain in DOMAINS]) for name in ("user", "time"))
    if ties == "hash":
        sequence = np.argsort(
            np.concatenate([rows.hashes(domain, _FOR_TIES + side) for side, domain in enumerate(DOMAINS)])
        )
    else:
        sequence = np.arange(len(user))
    sequence = _stable_sort(
        _stable_sort(sequence, _dense_ranks(np.nan_to_num(time, nan=-np.inf, neginf=-np.inf))), user
    )
    order, n_source = place_in_group(user[sequence]).astype(np.int32), len(rows.frames["source"])
    for domain, mine, first in zip(DOMAINS, (sequence < n_source, sequence >= n_source), (0, n_source), strict=True):
        rows.frames[domain] = (
            rows.frames[domain].take(sequence[mine] - first).reset_index(drop=True).assign(order=order[mine])
        )


def _dense_ranks(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, sort=True)[0]


def _stable_sort(sequence: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`sequence` by its rows' small keys. Sorting packed integers is several times faster than a stable argsort."""
    packed = keys[sequence].astype(np.int64, copy=False) << 32
    packed |= np.arange(len(sequence))
    packed.sort()
    return sequence[packed.astype(np.uint32)]


def assign_splits(rows: Rows, settings: PrepareSettings) -> None:
    """A domain that came with a test file keeps it, and only has validation rows cut from its training rows."""
    if settings.split == "temporal":
        _split_at_two_moments(rows)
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


def _last_of_each_user(user: np.ndarray) -> np.ndarray:
    """A user's only remaining row stays in training."""
    return np.flatnonzero((np.diff(user, append=-1) != 0) & (np.diff(user, prepend=-1) == 0))


def _has_times(rows: Rows, domain: Domain) -> bool:
    missing = np.isnan(rows.column(domain, "time"))
    if missing.any() and not missing.all():
        raise CdrecError(
            f"{missing.sum():,} {domain} rows have no time, so a time-based split cannot place them. "
            "Fill them in, or ignore all times with --time-column none."
        )
    return not missing.any()


def _require_times(rows: Rows, domain: Domain, fix: str) -> None:
    if not _has_times(rows, domain):
        raise CdrecError(
            f"This split needs times, and the {domain} has none. Name their column with --time-column, or {fix}."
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


def _split_at_two_moments(rows: Rows) -> None:
    """The moments cut the target's rows 8:1:1, as nearly as equal times allow, and cut the source too."""
    for domain in DOMAINS:
        _require_times(rows, domain, "use --split random")
        if Split.TEST in rows.column(domain, "split"):
            raise CdrecError("--split temporal makes its own test rows, so it cannot be combined with a test file.")
    moments = np.quantile(rows.column("target", "time"), [0.8, 0.9], method="lower")
    for frame in rows.frames.values():
        frame["split"] = np.searchsorted(moments, frame["time"]).astype(np.int8)
