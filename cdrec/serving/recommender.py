"""A stored run's model, asked for lists and vectors under the original ids."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional as F

from cdrec.data.history import Domain, History
from cdrec.data.readers.items import Items, listed_ids
from cdrec.data.split import EVERYTHING, Split
from cdrec.errors import CdrecError
from cdrec.models.base import DotScorer
from cdrec.models.renumbered import Renumbered
from cdrec.progress import progress
from cdrec.runs.loading import LoadedRun, load_model
from cdrec.runs.recipe import recipes_that
from cdrec.runs.stored import Run
from cdrec.serving.catalogue import Catalogue, ItemFilter
from cdrec.serving.new_users import history_of, read_baskets
from cdrec.serving.request import Request
from cdrec.serving.view import DomainView
from cdrec.training.memory import memory_advice

_VECTORS_AT_ONCE = 4096
_ALL_ITEMS = ItemFilter()


class Recommender:
    """A loaded run that answers requests for lists and vectors.

    Not for several threads at once: scorers and graphs keep state. `cdrec.Run` takes turns with it.
    """

    def __init__(self, loaded: LoadedRun) -> None:
        self.loaded = loaded
        self.run = loaded.run
        self.name = loaded.run.config["model"]
        self.everything = loaded.dataset.history(*EVERYTHING)
        self._views: dict[Domain, DomainView] = {}

    @classmethod
    def of(cls, run: Run, data: Path | None = None, recipe: Path | None = None, device: str = "auto") -> Recommender:
        return cls(load_model(run, data, recipe, device))

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.loaded.dataset)

    @cached_property
    def _user_numbers(self) -> dict[str, int]:
        return {id_: user for user, id_ in enumerate(self.loaded.dataset.user_ids.tolist())}

    @cached_property
    def _before_test(self) -> History:
        dataset = self.loaded.dataset
        return dataset.history(*dataset.protocol.known_before(Split.TEST))

    def view(self, domain: Domain) -> DomainView:
        if domain not in self._views:
            if domain not in self.loaded.model.domains or self.loaded.dataset.items[domain].empty:
                raise CdrecError(f"This run of {self.name} does not score the {domain}.")
            with torch.no_grad(), memory_advice():
                self._views[domain] = DomainView(
                    self.loaded, domain, self.everything, self.catalogue.tables(domain, "user")
                )
        return self._views[domain]

    def request(
        self,
        domain: Domain,
        users: object = None,
        history: Items | None = None,
        *,
        as_evaluated: bool = False,
        must_know: bool = False,
        date_format: str | None = None,
        encoding: str | None = None,
    ) -> Request:
        """A request for some of the dataset's users, for new ones with this history, or else for all."""
        if users is not None and history is not None:
            raise CdrecError("Give users of the dataset or the history of new ones, not both.")
        if as_evaluated and self.run.is_final:
            raise CdrecError(f"{self.run.path} is a final model, which was not evaluated.")
        must_know |= as_evaluated
        if history is not None:
            ids, new = self._new_users(history, domain, must_know, date_format, encoding)
            return Request(domain, ids, np.arange(new.n_users), new, new, as_evaluated)
        dataset = self.loaded.dataset
        if users is None:
            ids, numbers = dataset.user_ids.to_numpy(object), np.arange(len(dataset.users))
        else:
            ids, numbers = self._known_users(list(dict.fromkeys(listed_ids(users))), must_know)
        owned = self._before_test if as_evaluated else self.everything
        return Request(domain, ids, numbers, self.loaded.scorers.history, owned, as_evaluated)

    def _known_users(self, ids: list[str], must_know: bool) -> tuple[np.ndarray, np.ndarray]:
        if not ids:
            raise CdrecError("No user was given.")
        numbers = [self._user_numbers.get(each, -1) for each in ids]
        if must_know and -1 in numbers:
            advice = "Give a new user's history with --item or --history."
            if not self.loaded.model.scores_strangers:
                advice = f"For new users, train one of: {_for_new_users()}."
            raise CdrecError(
                f"The dataset has no user {ids[numbers.index(-1)]!r}. Its ids look like "
                f"{self.loaded.dataset.user_ids[0]!r}. {advice}"
            )
        return np.array(ids, object), np.array(numbers)

    def _new_users(
        self, source: Items, domain: Domain, must_know: bool, date_format: str | None, encoding: str | None
    ) -> tuple[np.ndarray, History]:
        baskets = read_baskets(source, self.catalogue, date_format, encoding)
        if baskets.items and not self.loaded.model.scores_strangers:
            raise CdrecError(
                f"{self.name} knows only the users that it was trained on. These take a new user's history: "
                f"{_for_new_users()}."
            )
        history = history_of(baskets, self.catalogue, self.everything, domain)
        if must_know and not (counts := history.source.user_degree + history.target.user_degree).all():
            who = baskets.user_ids[counts.argmin()]
            raise CdrecError(
                f"The dataset has none of the items in the history of {who!r}."
                if baskets.items
                else "The history is empty."
            )
        return np.array(baskets.user_ids, object), history

    def lists(self, request: Request, k: int, chosen: ItemFilter = _ALL_ITEMS) -> Iterator[pd.DataFrame]:
        """The lists, in blocks of users, with the columns user, rank, item, title, score and basis."""
        view = self.view(request.domain)
        is_open = self.catalogue.is_open(request.domain, chosen) if chosen else None
        if request.as_evaluated and len(closed := request.owned.closed(request.domain)):
            is_open = np.isin(np.arange(view.n_items), closed, invert=True) & (True if is_open is None else is_open)
        lists_of = view.lister(request, is_open, k)
        size = view.users_at_once(k)
        if len(request.users) > size:
            return _in_blocks(lists_of, len(request.users), size)
        with memory_advice():
            return iter([lists_of(slice(None))])

    @torch.no_grad()
    def vectors(self, domain: Domain = "target") -> tuple[pd.DataFrame, pd.DataFrame]:
        """The users' and items' vectors, whose dot product is the score. A bias is a last coordinate."""
        scorer = self.view(domain).scorer
        dataset = self.loaded.dataset
        if not isinstance(scorer, DotScorer):
            raise CdrecError(
                f"{self.name} has no vectors: its scores are not dot products. Use `cdrec recommend --all`."
            )
        blocks = torch.arange(len(dataset.users), device=self.loaded.device).split(_VECTORS_AT_ONCE)
        users = torch.cat([scorer.users(block).cpu() for block in blocks])
        items = scorer.items.cpu()
        if scorer.biases is not None:
            users = F.pad(users, (0, 1), value=1)
            items = torch.cat([items, scorer.biases.cpu()[:, None]], dim=1)
        labels = pd.MultiIndex.from_frame(dataset.items[domain][["id", "title"]])
        of_users = pd.DataFrame(users.numpy(), dataset.user_ids)
        of_items = pd.DataFrame(items.detach().numpy(), labels)
        if isinstance(model := self.loaded.model, Renumbered):
            return of_users[(model.old.users >= 0) | model.scores_strangers], of_items[model.old.items[domain] >= 0]
        return of_users, of_items


def _in_blocks(lists_of: Callable[[slice], pd.DataFrame], count: int, size: int) -> Iterator[pd.DataFrame]:
    with memory_advice(), progress("Recommending", count) as show:
        for start in range(0, count, size):
            show(start, f"{start:,} of {count:,} users")
            yield lists_of(slice(start, start + size))


def _for_new_users() -> str:
    return recipes_that(lambda model: model.scores_strangers)
