"""What gets ranked: held-out interactions, with what is known before them."""

from dataclasses import dataclass, replace

import numpy as np

from cdrec.data.dataset import Dataset
from cdrec.data.history import Domain, History, Interactions
from cdrec.data.split import Split


@dataclass(frozen=True, eq=False)
class Cases:
    domain: Domain
    held_out: Interactions
    history: History  # all that is known before them
    narrower_input: History | None = None  # where models may read only a part of `history`

    @property
    def input(self) -> History:
        return self.narrower_input or self.history

    @property
    def barred(self) -> Interactions:
        """The items that are left out of their users' rankings."""
        return self.history.barred(self.domain)

    @property
    def closed(self) -> np.ndarray:
        """The items that are left out of every ranking."""
        return self.history.closed(self.domain)

    @classmethod
    def of(cls, dataset: Dataset, domain: Domain, split: Split) -> Cases:
        """The cases of one split, for a model of the training rows."""
        known = dataset.history(*dataset.protocol.known_before(split))
        readable = dataset.history(*dataset.protocol.readable(split, (Split.TRAIN,), dataset.has_times))
        return cls(domain, dataset.history(split)[domain], known, None if readable is known else readable)

    def without_source(self) -> Cases:
        narrower = self.narrower_input and self.narrower_input.without_source()
        return replace(self, history=self.history.without_source(), narrower_input=narrower)

    def of_first_users(self, count: int) -> Cases:
        """The cases of at most `count` users.

        Users are numbered by a hash, so the first ones are a random sample, and the same for every model.
        """
        users = np.unique(self.held_out.user)[:count]
        return replace(self, held_out=self.held_out.select(np.isin(self.held_out.user, users)))
