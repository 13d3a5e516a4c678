"""What gets ranked: held-out interactions, with what is known before them."""

from dataclasses import dataclass, replace

import numpy as np

from cdrec.data.dataset import BEFORE_TEST, BEFORE_VALID, Dataset, Split, Splits
from cdrec.data.history import Domain, History, Interactions


def input_splits(dataset: Dataset, earlier: Splits, learnt: Splits) -> Splits:
    """What every model reads for a case: under a split by time all that came before, and else what it learnt from."""
    return earlier if dataset.by_time else learnt


@dataclass(frozen=True, eq=False)
class Cases:
    domain: Domain
    held_out: Interactions
    history: History  # a user's items in it are left out of that user's ranking
    narrower_input: History | None = None  # where models may read only a part of `history`

    @property
    def input(self) -> History:
        return self.narrower_input or self.history

    @classmethod
    def of(cls, dataset: Dataset, domain: Domain, split: Split, reads: Splits | None = None) -> Cases:
        """`reads` defaults to what a model of the training rows may read."""
        earlier = BEFORE_TEST if split == Split.TEST else BEFORE_VALID
        reads = reads or input_splits(dataset, earlier, (Split.TRAIN,))
        narrower = None if reads == earlier else dataset.history(*reads)
        return cls(domain, dataset.interactions(domain, split), dataset.history(*earlier), narrower)

    def of_first_users(self, count: int) -> Cases:
        """Users are numbered by a hash, so the first ones are a random sample, and the same for every model."""
        users = np.unique(self.held_out.user)[:count]
        return replace(self, held_out=self.held_out.select(np.isin(self.held_out.user, users)))
