"""UniCDR (Cao et al., WSDM 2023): a user is a domain's aggregate of its history plus an aggregate of both."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History, Interactions
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, table, take
from cdrec.models.losses import bce_sum
from cdrec.nn.attention import masked_softmax
from cdrec.nn.dropout import dropout
from cdrec.nn.mlp import Dense

Weighting = Literal["attention", "mean"]
_IN_TRAINING = 10
_KEPT_TENTHS = 9
_AT_TEST = 50


class Context(NamedTuple):
    """Both are [users, slots]."""

    items: Tensor
    is_real: Tensor


class Contexts:
    """Parts of the users' histories in one domain, as rows of the pooled item table."""

    def __init__(self, rows: Interactions, first_item: int, device: torch.device) -> None:
        self.user = rows.user
        self.first_item = first_item
        self.items, self.degree = (torch.from_numpy(x).to(device) for x in (rows.item + first_item, rows.user_degree))
        self.start = self.degree.cumsum(0) - self.degree
        self.shuffled = self.items

    def shuffle(self, rng: np.random.Generator) -> None:
        order = np.argsort(self.user << 32 | rng.integers(2**32, size=len(self.user)))
        self.shuffled = self.items[torch.from_numpy(order).to(self.items.device)]

    def _stretch(self, items: Tensor, user: Tensor, offset: Tensor, slots: Tensor) -> Tensor:
        places = self.start[user, None] + (offset + slots) % self.degree[user, None].clamp(min=1)
        return items[places.clamp(max=len(items) - 1)]

    def masked(self, user: Tensor, positive: Tensor | None = None) -> Context:
        """A random subset. It is smaller than the history, so one more item can stand in for the positive."""
        degree = self.degree[user, None]
        slots = torch.arange(_IN_TRAINING + 1, device=user.device)
        size = (degree * _KEPT_TENTHS // 10).clamp(max=_IN_TRAINING)
        items = self._stretch(self.shuffled, user, torch.randint_like(degree, 1 << 30), slots)
        if positive is not None:
            items = torch.where(items == positive[:, None] + self.first_item, items.gather(1, size), items)
        return Context(items[:, :-1], slots[:-1] < size)

    def latest(self, user: Tensor) -> Context:
        size = self.degree[user, None].clamp(max=_AT_TEST)
        slots = torch.arange(max(1, int(size.max())), device=user.device)
        return Context(self._stretch(self.items, user, self.degree[user, None] - size, slots), slots < size)


class Aggregator(nn.Module):
    def __init__(self, n_users: int, dim: int, weighting: Weighting, own_share: float) -> None:
        super().__init__()
        self.users = table(n_users, dim)
        self.output = Dense(dim, dim, bias=False)
        self.own_share = own_share
        self.keys = Dense(dim, dim) if weighting == "attention" else None

    def forward(self, user: Tensor, vectors: Tensor, is_real: Tensor) -> Tensor:
        own = take(self.users, user)
        logits = (self.keys(vectors).tanh() * own[:, None]).sum(-1) if self.keys else vectors.new_zeros(is_real.shape)
        history = (masked_softmax(logits, is_real)[..., None] * vectors).sum(1)
        return torch.lerp(self.output(history), own, self.own_share)


class UniCDR(Model):
    domains = DOMAINS
    replayable = True

    def __init__(
        self,
        history: History,
        device: torch.device,
        *,
        dim: int,
        weighting: Weighting,
        own_share: float,
        prediction_weight: float,
        dropout: float,
    ) -> None:
        super().__init__()
        self.slices = {domain: history.pooled_items(DOMAINS, domain) for domain in DOMAINS}
        self.contexts = {domain: Contexts(history[domain], self.slices[domain].start, device) for domain in DOMAINS}
        self.items = table(self.slices["target"].stop, dim)
        self.aggregators = nn.ModuleDict(
            {name: Aggregator(history.n_users, dim, weighting, own_share) for name in (*DOMAINS, "shared")}
        )
        self.critics = nn.ModuleDict({domain: Dense(dim, dim, bias=False) for domain in DOMAINS})
        self.critic_biases = nn.Parameter(torch.zeros(len(DOMAINS)))
        self.prediction_weight = prediction_weight
        self.dropout = dropout

    def start_epoch(self, rng: np.random.Generator) -> None:
        for contexts in self.contexts.values():
            contexts.shuffle(rng)

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        rows = []
        masks = []
        for domain, other in (DOMAINS, DOMAINS[::-1]):
            user, items = batch[domain]
            own = self.contexts[domain].masked(user, items[:, 0])
            foreign = self.contexts[other].masked(user)
            rows += [own.items, foreign.items, items + self.slices[domain].start]
            masks.append((own.is_real, foreign.is_real))
        # In one lookup, since each has a gradient of the table's size.
        taken = take(self.items, torch.cat([part.flatten() for part in rows])).split([part.numel() for part in rows])
        vectors = [each.unflatten(0, part.shape) for each, part in zip(taken, rows, strict=True)]
        losses = []
        for side, domain in enumerate(DOMAINS):
            user = batch[domain].user
            (own_items, foreign_items, candidates) = vectors[3 * side : 3 * side + 3]
            specific = self._drop(self.aggregators[domain](user, own_items, masks[side][0]))
            shared = self._drop(self.aggregators["shared"](user, foreign_items, masks[side][1]))
            prediction = bce_sum(((specific + shared)[:, None] * self._drop(candidates)).sum(-1))
            losses.append(torch.lerp(self._contrast(side, specific, shared), prediction, self.prediction_weight))
        return torch.stack(losses).sum()

    def _contrast(self, side: int, specific: Tensor, shared: Tensor) -> Tensor:
        """A batch is shuffled, so the row before is a random other one."""
        seen = self.critics[DOMAINS[side]](shared)
        bias = self.critic_biases[side]
        same, other = ((x * seen).sum(1) + bias for x in (specific, specific.roll(1, 0)))
        return F.softplus(-same).mean() + F.softplus(other).mean() * (len(same) > 1)

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.dropout, self.training)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        known = {each: Contexts(history[each], self.slices[each].start, self.items.device) for each in DOMAINS}

        def vectors(user: Tensor) -> Tensor:
            contexts = {each: known[each].latest(user) for each in DOMAINS}
            own = contexts[domain]
            both = Context(*(torch.cat(x, dim=1) for x in zip(*contexts.values(), strict=True)))
            specific = self.aggregators[domain](user, take(self.items, own.items), own.is_real)
            shared = self.aggregators["shared"](user, take(self.items, both.items), both.is_real)
            # Nothing trained the specific row of a user who is new to the domain.
            return specific * own.is_real[:, :1] + shared

        return dot_scorer(vectors, self.items[self.slices[domain]])
