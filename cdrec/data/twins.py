"""Find products that both domains sell. Their rows appear in both files, which hands a model its test answers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from cdrec.data.arrays import binary_matrix, row_blocks
from cdrec.data.manifest import IdSpace
from cdrec.data.readers.asins import are_asins


@dataclass(frozen=True)
class TwinTest:
    """The thresholds by which two items of different domains count as twins.

    Twins have two or more shared users in common, and are each other's closest item by the cosine of their users.

    Reviewers who are all sent the same samples make many items alike, so an item with several candidates needs more.
    """

    cosine: float
    cosine_among_rivals: float
    chance_twins: float  # most such twins that an item would be expected to have by chance


STRICT = TwinTest(cosine=0.65, cosine_among_rivals=0.8, chance_twins=0.01)  # removes rows
LOOSE = TwinTest(cosine=0.6, cosine_among_rivals=0.75, chance_twins=0.05)  # audits what is left
_CANDIDATE_COSINE = 0.5
_CANDIDATE_LIFT = 1.25


@dataclass(frozen=True, eq=False)
class Overlap:
    """Both domains' users x items matrices, restricted to the users they share."""

    source: sparse.csr_array
    target: sparse.csr_array
    source_ids: pd.Index
    target_ids: pd.Index

    @classmethod
    def of(
        cls, source: sparse.csr_array, target: sparse.csr_array, source_ids: pd.Index, target_ids: pd.Index
    ) -> Overlap:
        shared = np.flatnonzero((np.diff(source.indptr) > 0) & (np.diff(target.indptr) > 0))
        return cls(source[shared], target[shared], source_ids, target_ids)

    def same_id(self) -> sparse.csr_array:
        """Which items have one id, as source items x target items."""
        return self._pairs(*self.colliding())

    def colliding(self) -> tuple[np.ndarray, np.ndarray]:
        """Item numbers of the ids that both domains use, in the ids' natural order."""
        common = self.source_ids.intersection(self.target_ids).sort_values()
        common = common[np.argsort(common.str.len(), kind="stable")]
        return self.source_ids.get_indexer(common), self.target_ids.get_indexer(common)

    def _pairs(self, source_items: np.ndarray, target_items: np.ndarray) -> sparse.csr_array:
        return binary_matrix(source_items, target_items, (len(self.source_ids), len(self.target_ids)))

    @property
    def has_asins(self) -> bool:
        return are_asins(self.source_ids) and are_asins(self.target_ids)

    def id_space(self) -> IdSpace:
        """Whether an id means the same product in both domains, or ids merely collide."""
        if self.has_asins:
            return "shared"
        source_items, target_items = self.colliding()
        source = self.source[:, source_items]
        target = self.target[:, target_items]
        agreeing = (source * target).nnz
        degrees = (source.sum(0), target.sum(0))
        if not agreeing:
            return "separate"
        # Ids handed out in order of first appearance agree far above independence, but so do neighbouring ids.
        by_neighbours = max((source[:, 1:] * target[:, :-1]).nnz, (source[:, :-1] * target[:, 1:]).nnz)
        by_chance = degrees[0] @ degrees[1] / source.shape[0]
        unlikely = (
            agreeing > 3 * max(by_chance, by_neighbours)
            and special.pdtrc(agreeing - 1, max(by_chance, by_neighbours)) < 1e-4
        )
        return "shared" if unlikely or agreeing > 0.8 * np.minimum(*degrees).sum() else "separate"

    def twins(self, test: TwinTest) -> sparse.csr_array:
        """Which items are twins, as source items x target items."""
        pairs = self._candidates()
        by_source, by_target = (pairs.groupby(side)["cosine"] for side in ("source", "target"))
        closest = np.maximum(by_source.transform("max"), by_target.transform("max"))
        has_rivals = (by_source.transform("size") > 1) | (by_target.transform("size") > 1)
        pairs = pairs[pairs["cosine"] >= closest.clip(np.where(has_rivals, test.cosine_among_rivals, test.cosine))]
        source = pairs["source"].to_numpy()
        target = pairs["target"].to_numpy()
        unlikely = self._log_chance_twins(source, target) < np.log(test.chance_twins)
        return self._pairs(source[unlikely], target[unlikely])

    def _candidates(self) -> pd.DataFrame:
        source_degree = self.source.sum(0, np.float64)
        target_degree = self.target.sum(0, np.float64)
        items = np.flatnonzero(source_degree >= 2)
        by_item = self.source.T.tocsr()[items]
        found = []
        for block in row_blocks(by_item @ np.diff(self.target.indptr)):
            together = (by_item[block] @ self.target).tocoo()
            several = together.data >= 2
            source = items[block][together.row[several]]
            target = together.col[several]
            common = together.data[several]
            product = source_degree[source] * target_degree[target]
            cosine = common / np.sqrt(product)
            # Two items that most users have are close without being related.
            close = (cosine >= _CANDIDATE_COSINE) & (common > _CANDIDATE_LIFT * product / self.source.shape[0])
            found.append(pd.DataFrame({"source": source[close], "target": target[close], "cosine": cosine[close]}))
        return pd.concat(found, ignore_index=True)

    def _log_chance_twins(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """About how many items would share these users if users chose items in proportion to their activity."""
        common = self.source[:, source] * self.target[:, target]
        target_degree = self.target.sum(0, np.float64)
        activity = np.sqrt(self.source.sum(1) / self.source.nnz * self.target.sum(1) / self.target.nnz)
        count = common.sum(0, np.float64)
        arrangements = _log_falling(self.source.sum(0, np.float64)[source], count) + _log_falling(
            target_degree[target], count
        )
        chance = arrangements - special.gammaln(count + 1) + common.T @ np.log(activity)
        return chance + np.log(np.count_nonzero(target_degree >= 2) or 1)


def repeated(
    users: np.ndarray, items: np.ndarray, other: sparse.csr_array, same_product: sparse.csr_array
) -> np.ndarray:
    """Which (user, item) rows the other domain's matrix has too. `same_product` maps its items to these."""
    if not len(users):
        return np.zeros(0, bool)
    return np.asarray((other @ same_product).sorted_indices()[users, items]) > 0


def _log_falling(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    """The logarithm of n (n - 1) ... (n - k + 1)."""
    return special.gammaln(n + 1.0) - special.gammaln(n - k + 1.0)
