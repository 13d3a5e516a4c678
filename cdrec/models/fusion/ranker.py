"""Fusion's ranker: a small network that orders the candidates by their features."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.models.base import Model
from cdrec.nn.mlp import Dense


class Lists(NamedTuple):
    """A batch of training lists: each is a held-out item, then negatives drawn from the same user's candidates."""

    features: Tensor  # [lists, 1 + negatives, features]
    stands_for: Tensor  # [lists, negatives]: how many candidates each negative represents
    weight: Tensor  # [lists]


class Ranker(Model):
    """The re-ranking network: `score = x_0 + MLP(z) + w . z`, where `z` is the standardised features `x`.

    It starts as the order of retrieval, which is feature 0, and learns a correction.
    """

    replayable = True

    def __init__(self, mean: Tensor, spread: Tensor, width: int) -> None:
        super().__init__()
        self.mean: Tensor
        self.spread: Tensor
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread)
        last = Dense(-(-width // 2), 1, bias=False)
        self.direct = Dense(len(mean), 1, bias=False)
        self.network = nn.Sequential(
            Dense(len(mean), width), nn.SiLU(), Dense(width, last.in_features), nn.SiLU(), last
        )
        for layer in (last, self.direct):
            nn.init.zeros_(layer.weight)

    def forward(self, features: Tensor) -> Tensor:
        standard = (features - self.mean).div_(self.spread)
        return features[..., 0] + (self.network(standard) + self.direct(standard))[..., 0]

    def loss(self, batch: tuple[Tensor, ...]) -> Tensor:
        """The softmax loss over all of a user's candidates, estimated from the negatives."""
        lists = Lists(*batch)
        scores = self(lists.features.float())
        negatives = (scores[:, 1:] + lists.stands_for.clamp(min=1e-12).log()).logsumexp(1)
        return (F.softplus(negatives - scores[:, 0]) * lists.weight).mean()
