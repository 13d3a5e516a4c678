"""What gets ranked: held-out interactions, with what is known before them."""

from dataclasses import dataclass, replace

import numpy as np

from cdrec.data.dataset import BEFORE_TEST, BEFORE_VALID, Dataset, Split
from cdrec.data.history import Domain, History, Interactions


@dataclass(frozen=True, eq=False)
class Cases:
    domain: Domain
    held_out: Interactions
    history: History  # the model's input; a user's items in it are left out of that user's ranking

    @classmethod
    def of(cls, dataset: Dataset, domain: Domain, split: Split) -> Cases:
        earlier = BEFORE_TEST if split == Split.TEST else BEFORE_VALID
        return cls(domain, dataset.interactions(domain, split), dataset.history(*earlier))

    def of_first_users(self, count: int) -> Cases:
        """Users are numbered by a hash, so the first ones are a random sample, and the same for every model."""
        users = np.unique(self.held_out.user)[:count]
        return replace(self, held_out=self.held_out.select(np.isin(self.held_out.user, users)))
