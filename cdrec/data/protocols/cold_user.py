"""cold-user: all target rows of some shared users."""

from collections.abc import Iterator

import numpy as np

from cdrec.data.history import History
from cdrec.data.protocols.base import FOLDS, Cut, Protocol, folds_of_target
from cdrec.data.rows import Rows
from cdrec.data.split import Split
from cdrec.errors import CdrecError

_HASH_PURPOSE = 6
_NEARLY_ALL = 0.9


class ColdUser(Protocol):
    """The split that holds out whole users from the target.

    Validation users are as cold as test users, so that early stopping and tuning serve the same task.
    """

    holds_out_users = True
    needs_source = True
    options = ("cold_share",)

    def assign(self, rows: Rows) -> None:
        if self.settings.split_source or (rows.column("source", "split") != Split.TRAIN).any():
            raise CdrecError(
                "--split cold-user holds out target rows alone: it takes no --split-source or --source-test."
            )
        user = rows.column("target", "user")
        split = rows.column("target", "split").copy()
        if not has_cold_cases(rows) and (split != Split.TRAIN).any():
            raise CdrecError(
                "--split cold-user takes a test file or a validation file only of users without other target rows."
            )
        is_free = rows.is_shared_user()
        each = round(self.settings.cold_share * is_free.sum() / 2)
        is_free[user[split != Split.TRAIN]] = False
        free = np.flatnonzero(is_free)
        free = free[np.argsort(rows.user_hashes(_HASH_PURPOSE)[free])]
        lacking = [part for part in (Split.TEST, Split.VALID) if part not in split]
        for number, part in enumerate(lacking):
            split[np.isin(user, free[number * each : (number + 1) * each])] = part
        rows.frames["target"]["split"] = split

    def inner_cuts(self, history: History, rng: np.random.Generator) -> Iterator[Cut]:
        is_shared = history.source.user_degree > 0
        return folds_of_target(np.where(is_shared, rng.permutation(history.n_users) % FOLDS, -1)[history.target.user])


def has_cold_cases(rows: Rows) -> bool:
    """Whether cases are given, and nearly all are of users without other target rows."""
    user = rows.column("target", "user")
    is_given = rows.column("target", "split") != Split.TRAIN
    return bool(is_given.any() and np.isin(user[is_given], user[~is_given], invert=True).mean() >= _NEARLY_ALL)
