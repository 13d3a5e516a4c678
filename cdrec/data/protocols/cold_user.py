"""cold-user: all target rows of some shared users."""

from collections.abc import Iterator

import numpy as np

from cdrec.data.history import History
from cdrec.data.protocols.base import FOLDS, Cut, Protocol, folds_of_target
from cdrec.data.rows import Rows
from cdrec.data.split import Split
from cdrec.errors import CdrecError

_HASH_PURPOSE = 6


class ColdUser(Protocol):
    """The split that holds out whole users from the target.

    Validation users are as cold as test users, so that early stopping and tuning serve the same task.
    """

    holds_out_users = True
    needs_source = True
    options = ("cold_share",)

    def assign(self, rows: Rows) -> None:
        if self.settings.split_source or Split.TEST in rows.both("split"):
            raise CdrecError(
                "--split cold-user makes its own test rows, so it takes no test file and no --split-source."
            )
        shared = np.flatnonzero(rows.is_shared_user())
        shared = shared[np.argsort(rows.user_hashes(_HASH_PURPOSE)[shared])]
        each = round(self.settings.cold_share * len(shared) / 2)
        split = np.full(len(rows.user_ids), Split.TRAIN, np.int8)
        split[shared[:each]] = Split.TEST
        split[shared[each : 2 * each]] = Split.VALID
        rows.frames["target"]["split"] = split[rows.column("target", "user")]

    def inner_cuts(self, history: History, rng: np.random.Generator) -> Iterator[Cut]:
        rng.permutation(len(history.target))  # unused, but a seed's results depend on its being drawn
        is_shared = history.source.user_degree > 0
        return folds_of_target(np.where(is_shared, rng.permutation(history.n_users) % FOLDS, -1)[history.target.user])
