"""A trained model on a dataset that has since gained users, items and events."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History, Interactions
from cdrec.models.base import DotScorer, Model, Reason, Scorer
from cdrec.models.layers import dot_scorer, take


@dataclass(frozen=True, eq=False)
class OldNumbers:
    """The number that each of today's users and items had when a model was trained, or -1."""

    users: np.ndarray
    items: Mapping[Domain, np.ndarray]
    history: History  # that the model learnt from, under those numbers
    same_content: bool  # the items and their descriptions are as they were

    def pooled(self, domains: tuple[Domain, ...] = DOMAINS) -> np.ndarray:
        """The same for the items as `History.pooled` numbers them."""
        starts = {domain: self.history.pooled_items(domains, domain).start for domain in domains}
        return np.concatenate([np.where(self.items[each] < 0, -1, self.items[each] + starts[each]) for each in domains])

    def with_stand_ins(self, nearest: Mapping[Domain, sparse.csr_array]) -> OldNumbers:
        """Give each new item the number of the old one that is most like it, by `ItemContent.nearest`."""
        items = dict(self.items)
        for domain, matrix in nearest.items():
            own = self.items[domain]
            new = np.flatnonzero(own < 0)
            alike = (matrix[new + len(self.items["source"]) * (domain == "target")] * (own >= 0)).tocsr()
            items[domain] = own.copy()
            if len(new):
                items[domain][new] = own[np.where(alike.sum(axis=1) > 0, alike.argmax(axis=1), new)]
        return replace(self, items=items)


class Renumbered(Model):
    """A model that is asked under today's numbers. It reads the events on the items that it knows.

    Other items, and other users unless it `scores_strangers`, get scores that mean nothing.
    """

    def __init__(self, model: Model, old: OldNumbers) -> None:
        super().__init__()
        self.model = model
        self.old = old
        self.domains = model.domains
        self.scores_strangers = model.scores_strangers
        self.reads_order = model.reads_order
        self.deterministic = model.deterministic

    def _as_trained(self, history: History) -> History:
        """The events under the old numbers. For a model of strangers, users keep today's."""
        old = self.old

        def events_of(domain: Domain) -> Interactions:
            events = history.every_event[domain]
            events = replace(events, item=old.items[domain][events.item], n_items=old.history[domain].n_items)
            if not self.scores_strangers:  # old users keep their order
                events = replace(events, user=old.users[events.user], n_users=old.history.n_users)
            return events.select((events.item >= 0) & (events.user >= 0))

        if self.scores_strangers:
            return old.history.with_new_users(events_of("source"), events_of("target"), history.user_ids).distinct()
        return replace(
            old.history, source=events_of("source"), target=events_of("target"), with_repeats=None
        ).distinct()

    def scorer(self, domain: Domain, history: History) -> Scorer:
        scorer = self.model.scorer(domain, self._as_trained(history))
        items = self.old.items[domain]

        def numbers(user: Tensor) -> Tensor:
            return (
                user if self.scores_strangers else torch.from_numpy(self.old.users[user.cpu().numpy()].clip(0)).to(user)
            )

        if not isinstance(scorer, DotScorer):
            return lambda user: take(scorer(numbers(user)).T, torch.from_numpy(items.clip(0))).T
        vectors = self.kept(domain, partial(rows_or_zeros, scorer.items, items))
        biases = (
            None
            if scorer.biases is None
            else self.kept((domain, "biases"), partial(rows_or_zeros, scorer.biases, items))
        )
        return dot_scorer(lambda user: scorer.users(numbers(user)), vectors, biases)

    def explain(self, domain: Domain, history: History, user: int, items: np.ndarray) -> list[Reason]:
        old = self.old
        user = user if self.scores_strangers else int(old.users[user])
        reasons = self.model.explain(domain, self._as_trained(history), user, old.items[domain][items])

        def today(number: int | None, numbers: np.ndarray) -> int | None:
            return None if number is None else int((numbers == number).argmax())

        pooled = old.pooled()
        return [
            each._replace(cause=today(each.cause, pooled), of_item=today(each.of_item, old.items[domain]))
            for each in reasons
        ]


def rows_or_zeros(table: Tensor, rows: np.ndarray) -> Tensor:
    """The table's rows, with zeros for -1."""
    return take(F.pad(table, (0, 0) * (table.dim() - 1) + (1, 0)), torch.from_numpy(rows + 1))
