"""UniCDR (Cao et al., WSDM 2023): a user is a domain's aggregate of its history plus an aggregate of both."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, table, take, take_together
from cdrec.models.losses import bce_sum
from cdrec.models.transfer.unicdr_histories import PaddedItems, UserHistories
from cdrec.nn.attention import masked_softmax
from cdrec.nn.dropout import dropout
from cdrec.nn.mlp import Dense

Weighting = Literal["attention", "mean"]


class Aggregator(nn.Module):
    """A user's vector from their items: `own_share * p_u + (1 - own_share) * W sum_i alpha_i q_i`.

    `alpha` is uniform, or the attention `softmax(p_u . tanh(K q_i + b))`.
    """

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
    """Domain-specific and domain-shared aggregates of a user's items, with a contrast between the two.

        score(u, i) = (specific_u + shared_u) . q_i
        loss = sum over the domains of prediction_weight * BCE + (1 - prediction_weight) * contrast

    In training, the shared aggregate reads the other domain's items; at test, those of both.
    """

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
        self.histories = {
            domain: UserHistories(history[domain], self.slices[domain].start, device) for domain in DOMAINS
        }
        self.items = table(self.slices["target"].stop, dim)
        self.aggregators = nn.ModuleDict(
            {name: Aggregator(history.n_users, dim, weighting, own_share) for name in (*DOMAINS, "shared")}
        )
        self.critics = nn.ModuleDict({domain: Dense(dim, dim, bias=False) for domain in DOMAINS})
        self.critic_biases = nn.Parameter(torch.zeros(len(DOMAINS)))
        self.prediction_weight = prediction_weight
        self.dropout = dropout

    def start_epoch(self, rng: np.random.Generator) -> None:
        for histories in self.histories.values():
            histories.shuffle(rng)

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        rows = []
        masks = []
        for domain, other in (DOMAINS, DOMAINS[::-1]):
            user, items = batch[domain]
            own = self.histories[domain].masked(user, items[:, 0])
            foreign = self.histories[other].masked(user)
            rows += [own.items, foreign.items, items + self.slices[domain].start]
            masks.append((own.is_real, foreign.is_real))
        vectors = take_together(self.items, rows)
        losses = []
        for side, domain in enumerate(DOMAINS):
            user = batch[domain].user
            own_items, foreign_items, candidates = vectors[3 * side : 3 * side + 3]
            specific = self._drop(self.aggregators[domain](user, own_items, masks[side][0]))
            shared = self._drop(self.aggregators["shared"](user, foreign_items, masks[side][1]))
            prediction = bce_sum(((specific + shared)[:, None] * self._drop(candidates)).sum(-1))
            losses.append(torch.lerp(self._contrast(side, specific, shared), prediction, self.prediction_weight))
        return torch.stack(losses).sum()

    def _contrast(self, side: int, specific: Tensor, shared: Tensor) -> Tensor:
        """The loss of a bilinear critic that tells a user's own specific vector from another user's.

        A batch is shuffled, so the row before is a random other one.
        """
        seen = self.critics[DOMAINS[side]](shared)
        bias = self.critic_biases[side]
        same, other = ((x * seen).sum(1) + bias for x in (specific, specific.roll(1, 0)))
        return F.softplus(-same).mean() + F.softplus(other).mean() * (len(same) > 1)

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.dropout, self.training)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        known = {each: UserHistories(history[each], self.slices[each].start, self.items.device) for each in DOMAINS}

        def vectors(user: Tensor) -> Tensor:
            latest = {each: known[each].latest(user) for each in DOMAINS}
            own = latest[domain]
            both = PaddedItems(*(torch.cat(x, dim=1) for x in zip(*latest.values(), strict=True)))
            specific = self.aggregators[domain](user, take(self.items, own.items), own.is_real)
            shared = self.aggregators["shared"](user, take(self.items, both.items), both.is_real)
            # Nothing trained the specific row of a user who is new to the domain.
            return specific * own.is_real[:, :1] + shared

        return dot_scorer(vectors, self.items[self.slices[domain]])
