"""CoNet (Hu, Zhang and Yang, CIKM 2018): two MLP towers joined by cross connections."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from cdrec.data.history import DOMAINS, Domain, History, Interactions, other_than
from cdrec.models.base import Model, Scorer, UserPairs
from cdrec.models.layers import mlp_scorer, table, take
from cdrec.models.losses import l2, paired_bce
from cdrec.nn.cross import cross_layer, split_cross_layer
from cdrec.nn.linear import linear
from cdrec.nn.mlp import Affine, affine_maps, finish_mlp, linear_stack

CROSSED_LAYERS = 2


class CoNet(Model):
    """An MLP over `[p_u; q_i]` for each domain, whose first two layers also read the other tower.

        a_source' = relu(W_source a_source + H a_target + b_source)
        a_target' = relu(W_target a_target + H a_source + b_target)
        loss = both domains' binary cross-entropy + l1 * sum |H| + l2 * penalty

    When it scores one domain, the other tower reads the user's latest item there.
    """

    domains = DOMAINS
    replayable = True

    def __init__(self, history: History, *, dim: int, hidden: Sequence[int], l1: float, l2: float) -> None:
        super().__init__()
        widths = [2 * dim, *hidden]
        self.users = table(history.n_users, dim)
        self.items = nn.ParameterDict({domain: table(history[domain].n_items, dim) for domain in DOMAINS})
        self.towers = nn.ModuleList(linear_stack([*widths, 1]) for _ in DOMAINS)
        self.cross = nn.ParameterList(
            0.01 * torch.randn(outputs, inputs) for inputs, outputs in pairwise(widths[: CROSSED_LAYERS + 1])
        )
        self.l1 = l1
        self.l2 = l2
        self.register_load_state_dict_pre_hook(_without_stored_items)

    def _crossed(self, domain: Domain) -> list[Affine]:
        """The layers with cross connections, over both towers. The first reads [user; own item; user; other item]."""
        own, other = (affine_maps(self.towers[index].children()) for index in _own_first(domain))
        return [cross_layer(*layers) for layers in zip(own, other, self.cross, strict=False)]

    def _uncrossed(self, domain: Domain) -> list[Affine]:
        return affine_maps(self.towers[DOMAINS.index(domain)].children())[len(self.cross) :]

    def loss(self, batch: UserPairs) -> Tensor:
        users = take(self.users, batch.user[:, None])
        items = [
            take(self.items[domain], batch.items[:, index]) * batch.share[:, index, None].sign()
            for index, domain in enumerate(DOMAINS)
        ]
        first, *crossed = self._crossed(DOMAINS[0])
        hidden = torch.add(*split_cross_layer(first, users, *items))
        for layer in crossed:
            hidden = linear(hidden.relu_(), *layer)
        halves = zip(DOMAINS, hidden.chunk(2, dim=2), strict=True)
        scores = [finish_mlp(half.clone(), self._uncrossed(domain)) for domain, half in halves]
        sparsity = sum(cross.abs().sum() for cross in self.cross)
        size = l2(users) + l2(items[0]) + l2(items[1])
        # A row that is repeated to give the other domain's rows a partner still counts once.
        return paired_bce(torch.stack(scores, dim=1), batch.labels, batch.share) + self.l1 * sparsity + self.l2 * size

    def scorer(self, domain: Domain, history: History) -> Scorer:
        other = other_than(domain)
        last = _last_items(history[other]).to(self.users.device)
        partners = self.items[other][last] * (last >= 0)[:, None]
        *crossed, (weight, bias) = self._crossed(domain)  # the last needs only the own tower's half
        layers = [*crossed, (weight.chunk(2)[0], bias.chunk(2)[0]), *self._uncrossed(domain)]
        return mlp_scorer(*split_cross_layer(layers[0], self.users, self.items[domain], partners), layers[1:])


def _own_first(domain: Domain) -> tuple[int, int]:
    return (0, 1) if domain == DOMAINS[0] else (1, 0)


def _without_stored_items(model: nn.Module, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Drop the users' latest items from weights of format 1, since the history gives them."""
    for domain in DOMAINS:
        weights.pop(f"{prefix}last_{domain}_item", None)


def _last_items(interactions: Interactions) -> Tensor:
    """Each user's latest item, or -1."""
    degree = interactions.user_degree
    return torch.from_numpy(np.where(degree > 0, interactions.item[np.cumsum(degree) - 1], -1))
