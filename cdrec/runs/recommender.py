"""A stored run's model, asked for lists, reasons and vectors under the original ids."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional as F

from cdrec.console import note, progress
from cdrec.data.catalogue import item_numbers
from cdrec.data.dataset import BEFORE_TEST, EVERYTHING
from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.readers.items import Items, as_ids, read_items
from cdrec.data.rows import positions
from cdrec.data.strangers import strangers_history
from cdrec.errors import CdrecError
from cdrec.evaluation.ranking import best_unseen
from cdrec.models.base import DotScorer, Model, Scorer
from cdrec.runs.reopen import Rebuilt, rebuild
from cdrec.runs.stored import Run
from cdrec.training.memory import memory_advice

_FOR_STRANGERS = "fusion, walk, ials, itemknn, popularity and the sequence models"
_VECTORS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Audience:
    """Those who are to get lists of a domain's items."""

    domain: Domain
    history: History
    users: np.ndarray


@dataclass(frozen=True, eq=False)
class Recommender:
    run: Run
    rebuilt: Rebuilt
    _scorers: dict[Domain, Scorer] = field(default_factory=dict)  # for the dataset's users

    @classmethod
    def of(cls, run: Run, data: Path | None = None, recipe: Path | None = None, device: str = "auto") -> Recommender:
        with memory_advice():
            return cls(run, rebuild(run, data, recipe, device))

    @property
    def _name(self) -> str:
        return self.run.config["model"]

    @cached_property
    def _known(self) -> History:
        """What the evaluator knows at test. Only a final model has seen the test rows."""
        return self.rebuilt.dataset.history(*(EVERYTHING if self.run.is_final else BEFORE_TEST))

    def audience(
        self, domain: Domain, users: object = None, history: Items | None = None, date_format: str | None = None
    ) -> Audience:
        """Some of the dataset's users, or new ones with this history, or else all of the dataset's."""
        if users is not None and history is not None:
            raise CdrecError("Give users of the dataset or the history of new ones, not both.")
        if history is not None:
            return self._strangers(read_items(history, ("user", "domain", "time"), date_format), domain)
        return (
            Audience(domain, self._known, np.arange(self._known.n_users))
            if users is None
            else self._users(as_ids(users), domain)
        )

    def _users(self, ids: pd.Series, domain: Domain) -> Audience:
        known = self._known
        if not len(ids := ids.drop_duplicates()):
            raise CdrecError("No user was given.")
        if len(unknown := ids[(numbers := positions(ids, known.user_ids)) < 0]):
            advice = "Give a new user's history with --item or --history."
            raise CdrecError(
                f"The dataset has no user {unknown.iloc[0]!r}. Its ids look like {known.user_ids[0]!r}. "
                + (advice if self.rebuilt.model.scores_strangers else f"For new users, train one of: {_FOR_STRANGERS}.")
            )
        return Audience(domain, known, numbers.astype(np.int64))

    def _strangers(self, events: pd.DataFrame, domain: Domain) -> Audience:
        if not self.rebuilt.model.scores_strangers:
            raise CdrecError(
                f"{self._name} knows only the users that it was trained on. These take a new user's history: "
                f"{_FOR_STRANGERS}."
            )
        history = strangers_history(events, self.rebuilt.dataset, domain)
        if not self.rebuilt.settings.serves_new_users and not history.target.user_degree.all():
            raise CdrecError(f"This run of {self._name} ignores the source, so each history needs a target item.")
        return Audience(domain, history, np.arange(history.n_users))

    @torch.no_grad()
    def _scorer(self, domain: Domain, history: History) -> Scorer:
        model = self.rebuilt.model
        if domain not in model.domains:
            raise CdrecError(f"This run of {self._name} does not score the {domain}.")
        if history.of_strangers:
            return model.scorer(domain, history)
        if domain not in self._scorers:
            self._scorers[domain] = model.scorer(domain, history)
        return self._scorers[domain]

    def lists(self, audience: Audience, k: int, allowed: Items | None = None) -> Iterator[pd.DataFrame]:
        """In blocks of users, with the columns user, rank, item, title and score."""
        domain, history = audience.domain, audience.history
        scorer = self._scorer(domain, history)
        catalogue, barred, done = self.rebuilt.dataset.items[domain], self._barred(allowed, domain), 0
        blind = (history.target.user_degree[audience.users] == 0).sum() * (not self.rebuilt.settings.serves_new_users)
        if blind:
            note(f"This run ignores the source, so {blind:,} users without target rows get arbitrary lists.")
        with memory_advice(), progress("Recommending", len(audience.users)) as show:
            for users, items, scores in best_unseen(
                scorer, audience.users, history[domain], self.rebuilt.device, k, barred
            ):
                row, place = np.nonzero(items >= 0)
                chosen = {"item": "id", "title": "title"}
                columns = {name: catalogue[column].array.take(items[row, place]) for name, column in chosen.items()}
                user = history.user_ids.array.take(users[row])
                yield pd.DataFrame({"user": user, "rank": place + 1, **columns, "score": scores[row, place]})
                show(done := done + len(users), f"{done:,} users")

    def _barred(self, source: Items | None, domain: Domain) -> np.ndarray:
        ids = self.rebuilt.dataset.item_ids(domain)
        if source is None:
            return np.zeros(0, np.int64)
        allowed = read_items(source)["item"]
        unknown = allowed[(numbers := item_numbers(allowed, ids)) < 0]
        if len(unknown) == len(allowed):
            example = f", such as {unknown.iloc[0][:60]!r}," if len(unknown) else ""
            raise CdrecError(
                f"None of the allowed ids{example} is an item of the {domain}, whose ids look like {ids[0]!r}. "
                "Give one id on each line, or a table with a column named item."
            )
        if len(unknown):
            note(f"The {domain} lacks {len(unknown):,} of the allowed ids, such as {unknown.iloc[0][:60]!r}.")
        return np.setdiff1d(np.arange(len(ids)), numbers)

    @torch.no_grad()
    def reasons(self, audience: Audience, lists: pd.DataFrame) -> pd.DataFrame:
        """A row for each reason. `item` is empty where it shaped the user's whole list."""
        model, dataset, history = self.rebuilt.model, self.rebuilt.dataset, audience.history
        if type(model).explain is Model.explain:
            raise CdrecError(f"{self._name} cannot explain its lists. pgprec and walk can.")
        causes = pd.concat([dataset.items[each].assign(domain=each) for each in DOMAINS], ignore_index=True)
        domain, rows = audience.domain, []
        ids = dataset.item_ids(domain)
        for user, own in lists.groupby("user", sort=False):
            items = ids.get_indexer(own["item"])
            for kind, share, cause, item in model.explain(domain, history, history.user_ids.get_loc(user), items):
                named = ["", "", ""] if cause is None else causes.loc[cause, ["domain", "id", "title"]].tolist()
                rows.append([user, "" if item is None else ids[item], kind, *named, share])
        return pd.DataFrame(rows, columns=["user", "item", "reason", "domain", "because_of", "title", "share"])

    @torch.no_grad()
    def vectors(self, domain: Domain = "target") -> tuple[pd.DataFrame, pd.DataFrame]:
        """Of the users and the items, such that a dot product is the score. An item's bias is a last coordinate."""
        scorer, dataset = self._scorer(domain, self._known), self.rebuilt.dataset
        if not isinstance(scorer, DotScorer):
            raise CdrecError(
                f"{self._name} has no vectors: its scores are not dot products. Use `cdrec recommend --all`."
            )
        blocks = torch.arange(len(dataset.users), device=self.rebuilt.device).split(_VECTORS_AT_ONCE)
        users, items = torch.cat([scorer.users(block).cpu() for block in blocks]), scorer.items.cpu()
        if scorer.biases is not None:
            users, items = F.pad(users, (0, 1), value=1), torch.cat([items, scorer.biases.cpu()[:, None]], dim=1)
        labels = pd.MultiIndex.from_frame(dataset.items[domain][["id", "title"]])
        return pd.DataFrame(users.numpy(), dataset.user_ids), pd.DataFrame(items.detach().numpy(), labels)
