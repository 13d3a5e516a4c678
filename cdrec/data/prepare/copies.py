"""Decide which source rows are copies of target rows: same user, same product and, where there are times, same time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.hashing import mix
from cdrec.data.manifest import IdSpace
from cdrec.data.rows import Rows
from cdrec.data.twins import STRICT, Overlap, repeated

_DAY = 86_400
_TELLING_USERS = 5  # with fewer, an item and its companion often have the very same users
_PROVING_USERS = 10
_USUALLY = 0.75


@dataclass(frozen=True, eq=False)
class Copies:
    # A source row whose user has the same id, or a twin, in the target. Columns: `row`, `source` and `target` item,
    # and whether it is `proven` to be a copy, `doubtful`, or neither: an event of its own.
    matches: pd.DataFrame
    n_items: int  # of the target that are shown to be in the source too
    doubtful_pairs: pd.DataFrame  # `source`, `target`, their users `in_source` and `in_target`, and those in `both`


def find_copies(rows: Rows) -> Copies:
    """Find the rows of the one source that are, or may be, copies of target rows."""
    (source,) = rows.sources.values()
    id_space = source.item_ids
    target = rows.matrix("target")
    overlap = Overlap.of(rows.matrix("source"), target, rows.item_ids["source"], rows.item_ids["target"])
    same_id = overlap.same_id() * (id_space == "shared")
    is_guessed = rows.settings.item_ids == "auto" and not source.is_kind
    alike = same_id + _twins(overlap, id_space, same_id, is_guessed)
    matches = _matches(rows, target, alike)
    exact, possible = _agree_in_time(rows, matches)

    pairs = matches[possible].groupby(["source", "target"])["user"].nunique().rename("both").reset_index()
    pairs["in_source"] = overlap.source.sum(0, np.int64)[pairs["source"]]
    pairs["in_target"] = overlap.target.sum(0, np.int64)[pairs["target"]]
    has_one_id = (id_space == "shared") & np.asarray(
        rows.item_ids["source"][pairs["source"]] == rows.item_ids["target"][pairs["target"]]
    )
    # Twins that are seldom chosen at one time are companions, such as a phone and its case.
    is_twin = ~has_one_id & (pairs["both"] >= STRICT.cosine * np.sqrt(pairs["in_source"] * pairs["in_target"]))
    is_one_product = has_one_id | _coincide_as_copies(pairs[is_twin]).reindex(pairs.index, fill_value=False)

    def among(chosen: pd.DataFrame) -> np.ndarray:
        return np.isin(mix(matches["source"], matches["target"]), mix(chosen["source"], chosen["target"]))

    matches["proven"] = exact & among(pairs[is_one_product])
    matches["doubtful"] = possible & among(pairs[has_one_id | is_twin]) & ~matches["proven"]
    shown = matches["target"][matches["proven"]]
    if np.isnan(rows.both("time")).any():
        shown = np.append(shown, same_id.nonzero()[1])
    doubtful = pairs.merge(matches.loc[matches["doubtful"], ["source", "target"]].drop_duplicates())
    return Copies(matches, len(np.unique(shown)), doubtful)


def _twins(overlap: Overlap, id_space: IdSpace, same_id: sparse.csr_array, guessed: bool) -> sparse.csr_array:
    if id_space == "separate":
        return overlap.twins(STRICT)
    if guessed and not overlap.has_asins:
        # When most twins have different ids, the few ids that agree are the exception.
        twins = overlap.twins(STRICT)
        if 2 * (twins * same_id).nnz < twins.nnz:
            return twins
    return sparse.csr_array(same_id.shape, dtype=same_id.dtype)


def _matches(rows: Rows, target: sparse.csr_array, alike: sparse.csr_array) -> pd.DataFrame:
    user = rows.column("source", "user")
    item = rows.column("source", "item")
    row = np.flatnonzero(repeated(user, item, target, alike.T.tocsr()))
    candidates = pd.DataFrame({"row": row, "user": user[row], "source": item[row]})
    return candidates.merge(pd.DataFrame(dict(zip(("source", "target"), alike.nonzero(), strict=True))))


def _agree_in_time(rows: Rows, matches: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Whether the target has the match at the same time, and whether it may have: one file may have dates only.

    A row without a time agrees with any.
    """
    source_times = rows.column("source", "time")
    target = rows.frames["target"]
    step = _DAY if any(not np.nan_to_num(each % _DAY).any() for each in (source_times, target["time"])) else 1
    target = target[target["item"].isin(matches["target"])]
    times = source_times[matches["row"]]
    ours = mix(matches["user"], matches["target"])
    theirs = mix(target["user"], target["item"])
    their_times = target["time"].to_numpy()
    undated = np.where(np.isnan(times), np.isin(ours, theirs), np.isin(ours, theirs[np.isnan(their_times)]))

    def within(seconds: int) -> np.ndarray:
        own, other = (np.nan_to_num(each // seconds, nan=-(2.0**62)).astype(np.int64) for each in (times, their_times))
        return undated | np.isin(mix(ours, own), mix(theirs, other))

    return within(1), within(step)


def _coincide_as_copies(twins: pd.DataFrame) -> pd.Series:
    """Whether each pair of twins has users that coincide as only copies do.

    Duplication gives two items the very same users. Companions do that only by chance, when they have few.

    So small twins, and those that lack one row, count as copies only where the larger twins usually coincide.
    """
    both = twins["both"]
    differing = twins["in_source"] + twins["in_target"] - 2 * twins["both"]
    telling = both[both >= _TELLING_USERS]
    if telling[differing == 0].sum() >= max(_PROVING_USERS, _USUALLY * telling.sum()):
        return differing <= 1
    return (differing == 0) & (both >= _PROVING_USERS)
