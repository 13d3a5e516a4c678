"""Walk: a training-free mixture of random walks over both domains, item links and transitions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.history import DOMAINS, Domain, History, other_than
from cdrec.data.products import by_product, nodes_of, shares_products
from cdrec.data.queries import Queries
from cdrec.graph.mass import Mass, as_columns, as_shares
from cdrec.graph.walks import ItemWalk, Shares, UsersToItems, UserWalk, product_transitions
from cdrec.models.base import Model, Reason, Scorer
from cdrec.models.layers import in_blocks

USERS_AT_ONCE = {"cpu": 64, "cuda": 512}  # whose walks stay in the cache together, or fill a GPU
_LINK_STEPS = 2
_TRANSITION_STEPS = 3
_BACKWARDS = 0.5  # the weight of a transition against the flow of time
_FLOOR = 1e-4  # mass on everyone, so that popularity orders what no walk reaches
_LARGE_TARGET = 400_000  # events and items
_LARGE_SOURCE = 2_000_000  # events
_REASONS = 3
_LEAST_SHARE = 0.005


def is_large(history: History) -> bool:
    """Whether pruned walks cost clearly less than whole ones. Those skip much of a large source by themselves."""
    return len(history.target) + history.target.n_items > _LARGE_TARGET or len(history.source) > _LARGE_SOURCE


@dataclass(frozen=True)
class Mixture:
    """The weights that combine the walks, chosen on validation."""

    other_domain: float = 0.3  # the weight of its items in a step between users
    step_ratio: float = 1  # of each step's weight to that of the one before
    popularity_power: float = 0
    link_weight: float = 1
    transition_weight: float = 1
    own_weight: float = 1  # of the products that the user chose before, or met in a source
    sources: tuple[float, ...] = ()  # each source's own `other_domain`, where there are several

    @classmethod
    def of(cls, chosen: Mapping[str, float]) -> Mixture:
        """A mixture from named numbers, among which the sources' are `source_1`, `source_2` and so on."""
        own: dict[str, Any] = {name: value for name, value in chosen.items() if not name.startswith("source_")}
        count = len(chosen) - len(own)
        return cls(**own, sources=tuple(chosen[f"source_{number}"] for number in range(1, count + 1)))

    def combine(self, parts: Parts) -> Tensor:
        """The items' scores: the weighted sum of the walks, times a power of popularity."""
        total = self.along(parts.users)
        weights = self.link_weight, self.transition_weight, self.own_weight
        for weight, steps in zip(weights, (parts.links, parts.transitions, parts.own), strict=True):
            if steps and weight:
                total = total.add_(self.along(steps), alpha=weight)
        return total.mul_(parts.popularity**self.popularity_power)

    def along(self, steps: list[Tensor]) -> Tensor:
        """The mean of a walk's steps, in which step `k` weighs `step_ratio^k`."""
        first, *weights = self.step_weights(len(steps))
        total = steps[0] * first
        for weight, mass in zip(weights, steps[1:], strict=True):
            total.add_(mass, alpha=weight)
        return total

    def step_weights(self, count: int) -> list[float]:
        weights = float(self.step_ratio) ** np.arange(count)
        return (weights / weights.sum()).tolist()


class Parts(NamedTuple):
    """Each walk's steps, as items x users."""

    users: list[Tensor]
    links: list[Tensor]
    transitions: list[Tensor]
    own: list[Tensor]
    popularity: Tensor


class Walk(Model):
    """A mixture of random walks from the user's items.

        score = (users + link_weight * links + transition_weight * transitions + own_weight * own)
                * popularity^popularity_power

    Each term is a walk's distribution over the items, averaged over its steps `k` with the weights `step_ratio^k`.
    `own` is that of the user's own events: repeats, or under a split by time a source's events on the same products.
    """

    deterministic = True
    scores_strangers = True

    def __init__(
        self,
        history: History,
        links: sparse.csr_array | None,
        device: torch.device,
        *,
        steps: int,
        recency: float,
        pruned: bool = False,
    ) -> None:
        super().__init__()
        self.history = history
        self.device = device
        self.steps = steps
        self.recency = recency
        self.pruned = pruned
        self.domains = history.next_domains
        self.mixture = Mixture()
        self.reads_own = history.protocol.keeps_repeats or (history.by_time and shares_products(history))
        self.links = None if links is None else ItemWalk(links + links.T, device, pruned)
        self.transitions = None
        if history.has_times:
            later = product_transitions(history)
            self.transitions = ItemWalk(later + _BACKWARDS * later.T, device, pruned)

    def user_walk(self, domain: Domain, mixture: Mixture) -> tuple[UserWalk, UsersToItems]:
        other = list(mixture.sources) if mixture.sources and domain == "target" else mixture.other_domain
        walk = UserWalk(self.history, {domain: 1, other_than(domain): other}, self.device, pruned=self.pruned)
        return walk, UsersToItems.of(walk, self.history, domain)

    def _own_walk(self, domain: Domain) -> tuple[UserWalk, UsersToItems]:
        return self.kept(domain, lambda: self.user_walk(domain, self.mixture))

    def parts(
        self,
        domain: Domain,
        user_walk: tuple[UserWalk, UsersToItems],
        queries: Queries,
        mixture: Mixture | None = None,
        shares: Shares = as_shares,
    ) -> Parts:
        """Run every walk for a block of users.

        Given the mixture, the steps between users are summed first, and reach the items in one pass.
        """
        walk, to_items = user_walk
        history = self.history
        own = history.pooled_items(DOMAINS, domain)
        nodes = nodes_of(history, DOMAINS, domain)
        masses = list(walk.steps(queries, self.steps))

        def on_items(steps: list[Mass]) -> list[Tensor]:
            if not (self.pruned and mixture and shares is as_shares):
                return [shares(mass.dense()) for mass in steps]
            # Sparse steps are summed before they fill a table of all items.
            total = torch.zeros(history[domain].n_items, len(queries.user), device=self.device)
            for mass, weight in zip(steps, mixture.step_weights(len(steps)), strict=True):
                mass.shares(weight).add_to(total)
            return [total]

        links = []
        transitions = []
        if self.links and domain == "target":
            links = on_items(list(self.links.steps(queries.weights()[:, own], _LINK_STEPS)))
        if self.transitions:
            start = by_product(history, queries.weights(self.recency if history.by_time else 1))
            transitions = on_items([mass.on(nodes) for mass in self.transitions.steps(start, _TRANSITION_STEPS)])
        again = []
        if self.reads_own:
            events = (
                queries.weights() * queries.counts if history.protocol.keeps_repeats else queries.weights(self.recency)
            )
            events = by_product(history, events) if history.by_time else events
            again = [shares(as_columns(events[:, nodes], self.device))]
        if self.pruned:
            users = on_items([to_items.strongest.step(mass) for mass in masses])
        else:
            users = [to_items.portions(mass.dense(), shares) for mass in masses]
        users = [mixture.along(users)] if mixture and len(users) > 1 else users
        users = [
            (each if self.pruned else to_items.items(each)).add_(to_items.from_everyone, alpha=_FLOOR) for each in users
        ]
        return Parts(users, links, transitions, again, to_items.popularity.clamp(min=1))

    def scorer(self, domain: Domain, history: History) -> Scorer:
        walk = self._own_walk(domain)
        queries = Queries.of(self.history.input_from(history))

        def score(user: Tensor) -> Tensor:
            return self.mixture.combine(self.parts(domain, walk, queries[user.cpu().numpy()], self.mixture)).T

        return in_blocks(score, USERS_AT_ONCE[self.device.type])

    def explain(self, domain: Domain, history: History, user: int, items: np.ndarray) -> list[Reason]:
        """The user's events, or popularity, that give the largest shares of each item's score.

        Given the totals by which the whole walk is normalised, a score is a sum over the user's events.
        """
        walk = self._own_walk(domain)
        totals = list[Tensor]()
        whole = Queries.of(self.history.input_from(history.of_one(user)))
        whole = replace(whole, node=np.array([-1 if history.of_new_users else user]))

        def scores(queries: Queries) -> Tensor:
            steps = count()

            def shares(mass: Tensor) -> Tensor:
                if (step := next(steps)) == len(totals):
                    totals.append(mass.sum().clamp(min=1e-12))
                return mass / totals[step]

            return self.mixture.combine(self.parts(domain, walk, queries, self.mixture, shares))[items].cpu()

        total = scores(whole).clamp(min=1e-30)
        events = whole.event_by_event()
        floor = scores(replace(whole, places=sparse.csr_array(whole.places.shape, dtype=np.float32)))
        size = USERS_AT_ONCE[self.device.type]
        blocks = np.split(np.arange(len(events.user)), range(size, len(events.user), size))
        parts = torch.cat([floor, *(scores(events[block]) - floor for block in blocks if len(block))], dim=1) / total
        causes = [("popularity", None), *(("history", item) for item in whole.places.indices.tolist())]
        return [
            Reason(causes[place][0], share, causes[place][1], item)
            for item, row in zip(items.tolist(), parts, strict=True)
            for share, place in zip(*(x.tolist() for x in row.topk(min(_REASONS, len(row)))), strict=True)
            if share >= _LEAST_SHARE
        ]
