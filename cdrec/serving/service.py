"""One loaded run for many threads, and for the processes that are forked from theirs."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

from cdrec.data.history import Domain
from cdrec.runs.stored import Run

if TYPE_CHECKING:
    from cdrec.serving.recommender import Recommender
    from cdrec.serving.similar import SimilarItems


class Service:
    """A run whose model is loaded on first use. Requests take turns, since any model may keep state while it scores."""

    def __init__(self, run: Run, data: Path | None, recipe: Path | None, device: str) -> None:
        self.run = run
        self.reopening = data, recipe, device
        self.turn = threading.Lock()
        self._recommender: Recommender | None = None
        self._similar: dict[Domain, SimilarItems] = {}
        _SERVICES.add(self)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """It is pickled without the weights, which another process loads for itself."""
        return Service, (self.run, *self.reopening)

    @property
    def recommender(self) -> Recommender:
        """For the thread whose turn it is."""
        if self._recommender is None:
            from cdrec.serving.recommender import Recommender

            self._recommender = Recommender.of(self.run, *self.reopening)
        return self._recommender

    def similar(self, domain: Domain) -> SimilarItems:
        if domain not in self._similar:
            from cdrec.serving.similar import SimilarItems

            self._similar[domain] = SimilarItems(self.recommender, domain)
        return self._similar[domain]

    def warm_up(self) -> None:
        """Make one request of each kind, so that all that they need is built."""
        import torch

        from cdrec.serving.catalogue import ItemFilter

        recommender = self.recommender
        dataset = recommender.loaded.dataset
        model = recommender.loaded.model
        _ = recommender.catalogue.attributes
        examples = {
            each: dataset.item_ids(each)[events["item"][:1]].tolist() for each, events in dataset.events.items()
        }
        for domain in filter(examples.get, model.domains):
            list(recommender.lists(recommender.request(domain, dataset.user_ids[:1]), 1))
            if model.scores_strangers:
                with torch.no_grad():
                    model.scorer(domain, recommender.everything.of_one(0))
            for of, items in examples.items():
                if items and recommender.loaded.trained.model.is_personal:
                    self.similar(domain)(items, of, 1, ItemFilter(), must_know=False)


_SERVICES: WeakSet[Service] = WeakSet()


def _free_turns() -> None:
    """The thread that had a turn does not exist in a forked child."""
    for service in _SERVICES:
        service.turn = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_turns)
