"""A stored run's model, asked for lists, reasons and vectors under the original ids."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.readers.ids import item_numbers, positions
from cdrec.data.readers.items import Items, listed_ids, read_history, read_items
from cdrec.data.split import EVERYTHING, Split
from cdrec.errors import CdrecError
from cdrec.evaluation.ranking import best_unseen, own_scores
from cdrec.models.base import DotScorer, Scorer
from cdrec.progress import progress
from cdrec.runs.loading import LoadedRun, load_model
from cdrec.runs.recipe import recipes_that
from cdrec.runs.stored import Run
from cdrec.serving.new_users import new_users_history
from cdrec.serving.request import Request, known_users
from cdrec.training.memory import memory_advice

logger = logging.getLogger(__name__)

_VECTORS_AT_ONCE = 4096
_BASES = pd.array(["model", "popular"], dtype="str")


class _View(NamedTuple):
    """A model's view of one history's users, in one domain."""

    scorer: Scorer
    is_known: np.ndarray
    popularity: np.ndarray  # the scores of the others


@dataclass(frozen=True, eq=False)
class Recommender:
    """A loaded run that answers requests for lists, reasons and vectors.

    Not for several threads at once: scorers and graphs keep state. `cdrec.Run` takes turns with it.
    """

    loaded: LoadedRun
    _views: dict[Domain, _View] = field(default_factory=dict)  # of the dataset's users

    @classmethod
    def of(cls, run: Run, data: Path | None = None, recipe: Path | None = None, device: str = "auto") -> Recommender:
        return cls(load_model(run, data, recipe, device))

    @property
    def run(self) -> Run:
        return self.loaded.run

    @property
    def _name(self) -> str:
        return self.run.config["model"]

    @cached_property
    def _history(self) -> Callable[..., History]:
        return cache(self.loaded.dataset.history)

    @cached_property
    def _user_index(self) -> pd.Index:
        """The users' ids with a hash table, which an index of Arrow strings would build for each request."""
        return self.loaded.dataset.user_ids.astype(object)

    def request(
        self,
        domain: Domain,
        users: object = None,
        history: Items | None = None,
        date_format: str | None = None,
        as_evaluated: bool = False,
        encoding: str | None = None,
    ) -> Request:
        """A request for some of the dataset's users, for new ones with this history, or else for all."""
        if users is not None and history is not None:
            raise CdrecError("Give users of the dataset or the history of new ones, not both.")
        if as_evaluated and self.run.is_final:
            raise CdrecError(f"{self.run.path} is a final model, which was not evaluated.")
        if history is not None:
            goal = self.loaded.dataset.provenance["reading"]["goal"]
            facts = self.loaded.dataset.provenance["source_facts"]
            kinds = [name for name in self.loaded.dataset.source_sizes if facts[name]["is_kind"]]
            new = self._new_users(read_history(history, goal, date_format, encoding, kinds), domain)
            return Request(domain, np.arange(new.n_users), new, new, as_evaluated)
        numbers = np.arange(len(self.loaded.dataset.users)) if users is None else self._numbers(listed_ids(users))
        owned = self._history(*(self.loaded.dataset.protocol.known_before(Split.TEST) if as_evaluated else EVERYTHING))
        return Request(domain, numbers, self.loaded.scorers.history, owned, as_evaluated)

    def _numbers(self, ids: pd.Series) -> np.ndarray:
        user_ids = self.loaded.dataset.user_ids
        if not len(ids := ids.drop_duplicates()):
            raise CdrecError("No user was given.")
        if len(unknown := ids[(numbers := self._user_index.get_indexer(ids.to_numpy(object))) < 0]):
            advice = "Give a new user's history with --item or --history."
            raise CdrecError(
                f"The dataset has no user {unknown.iloc[0]!r}. Its ids look like {user_ids[0]!r}. "
                + (
                    advice
                    if self.loaded.model.scores_strangers
                    else f"For new users, train one of: {_for_new_users()}."
                )
            )
        return numbers.astype(np.int64)

    def _new_users(self, events: pd.DataFrame, domain: Domain) -> History:
        if not self.loaded.model.scores_strangers:
            raise CdrecError(
                f"{self._name} knows only the users that it was trained on. These take a new user's history: "
                f"{_for_new_users()}."
            )
        return new_users_history(events, self.loaded.dataset, domain)

    @torch.no_grad()
    def _view(self, domain: Domain, history: History) -> _View:
        model = self.loaded.model
        if domain not in model.domains or not history[domain].n_items:
            raise CdrecError(f"This run of {self._name} does not score the {domain}.")
        if not history.of_new_users and domain in self._views:
            return self._views[domain]
        learnt = self._history(*self.loaded.learnt)
        reads_source = self.loaded.settings.serves_new_users or domain == "source"
        is_known = known_users(history if model.scores_strangers else learnt, learnt, reads_source)
        scorer = model.scorer(domain, history) if history.of_new_users else self.loaded.scorers[domain]
        view = _View(scorer, is_known, learnt[domain].item_degree)
        return view if history.of_new_users else self._views.setdefault(domain, view)

    def lists(self, request: Request, k: int, allowed: Items | None = None) -> Iterator[pd.DataFrame]:
        """The lists, in blocks of users, with the columns user, rank, item, title, score and basis."""
        domain = request.domain
        history = request.history
        view = self._view(domain, history)
        gets_popular = np.zeros(0, bool)
        catalogue = self.loaded.dataset.items[domain]
        barred = self._barred(allowed, domain)
        if request.as_evaluated:
            barred = np.union1d(barred, request.owned.closed(domain))
        done = 0

        def scores_of(users: np.ndarray) -> Tensor:
            nonlocal gets_popular
            scores = own_scores(view.scorer, users, len(catalogue), self.loaded.device)
            # Scores that are all equal, as of a user whose items have no neighbours, would list items at random.
            is_blank = torch.eq(*scores.aminmax(dim=1)).cpu().numpy() | ~view.is_known[users]
            if (gets_popular := is_blank & (not request.as_evaluated)).any():
                scores[torch.from_numpy(gets_popular).to(scores.device)] = torch.from_numpy(view.popularity).to(scores)
            return scores

        with memory_advice(), progress("Recommending", len(request.users)) as show:
            for users, items, scores in best_unseen(
                scores_of, request.users, request.owned.barred(domain), self.loaded.device, k, barred
            ):
                row, place = np.nonzero(items >= 0)
                chosen = {"item": "id", "title": "title"}
                columns = {name: catalogue[column].array.take(items[row, place]) for name, column in chosen.items()}
                columns |= {"score": scores[row, place], "basis": _BASES.take(gets_popular[row].astype(int))}
                yield pd.DataFrame({"user": history.user_ids.array.take(users[row]), "rank": place + 1, **columns})
                show(done := done + len(users), f"{done:,} users")

    def _barred(self, source: Items | None, domain: Domain) -> np.ndarray:
        ids = self.loaded.dataset.item_ids(domain)
        if source is None:
            return np.zeros(0, np.int64)
        allowed = read_items(source)
        unknown = allowed[(numbers := item_numbers(allowed, ids)) < 0]
        if len(unknown) == len(allowed):
            example = f", such as {unknown.iloc[0][:60]!r}," if len(unknown) else ""
            raise CdrecError(
                f"None of the allowed ids{example} is an item of the {domain}, whose ids look like {ids[0]!r}. "
                "Give one id on each line, or a table with a column named item."
            )
        if len(unknown):
            logger.warning(f"The {domain} lacks {len(unknown):,} of the allowed ids, such as {unknown.iloc[0][:60]!r}.")
        return np.flatnonzero(~ids.isin(ids[numbers[numbers >= 0]]))

    @torch.no_grad()
    def reasons(self, request: Request, lists: pd.DataFrame) -> pd.DataFrame:
        """The reasons behind the lists, a row each. `item` is empty where one shaped the whole list."""
        model = self.loaded.model
        dataset = self.loaded.dataset
        history = request.history
        if not model.explains():
            able = recipes_that(lambda kind: kind.explains())
            raise CdrecError(f"{self._name} cannot explain its lists. These can: {able}.")
        names = {"source": dataset.source_of_items if len(dataset.source_sizes) > 1 else "source", "target": "target"}
        causes = pd.concat([dataset.items[each].assign(domain=names[each]) for each in DOMAINS], ignore_index=True)
        domain = request.domain
        rows = []
        ids = dataset.item_ids(domain)
        for user, own in lists.groupby("user", sort=False):
            if own["basis"].iloc[0] == "popular":
                rows.append([user, "", "popularity", "", "", "", 1.0])
                continue
            items = positions(own["item"], ids).astype(np.int64)
            for kind, share, cause, item in model.explain(domain, history, history.user_ids.get_loc(user), items):
                named = ["", "", ""] if cause is None else causes.loc[cause, ["domain", "id", "title"]].tolist()
                rows.append([user, "" if item is None else ids[item], kind, *named, share])
        return pd.DataFrame(rows, columns=["user", "item", "reason", "domain", "because_of", "title", "share"])

    @torch.no_grad()
    def vectors(self, domain: Domain = "target") -> tuple[pd.DataFrame, pd.DataFrame]:
        """The users' and items' vectors, whose dot product is the score. A bias is a last coordinate."""
        scorer = self._view(domain, self.loaded.scorers.history).scorer
        dataset = self.loaded.dataset
        if not isinstance(scorer, DotScorer):
            raise CdrecError(
                f"{self._name} has no vectors: its scores are not dot products. Use `cdrec recommend --all`."
            )
        blocks = torch.arange(len(dataset.users), device=self.loaded.device).split(_VECTORS_AT_ONCE)
        users = torch.cat([scorer.users(block).cpu() for block in blocks])
        items = scorer.items.cpu()
        if scorer.biases is not None:
            users = F.pad(users, (0, 1), value=1)
            items = torch.cat([items, scorer.biases.cpu()[:, None]], dim=1)
        labels = pd.MultiIndex.from_frame(dataset.items[domain][["id", "title"]])
        return pd.DataFrame(users.numpy(), dataset.user_ids), pd.DataFrame(items.detach().numpy(), labels)


def _for_new_users() -> str:
    return recipes_that(lambda model: model.scores_strangers)
