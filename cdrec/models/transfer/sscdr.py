"""SSCDR (Kang et al., CIKM 2019): metric spaces for both domains, and a map that items help to fit."""

from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Scorer, Triples
from cdrec.models.classic.bprmf import BPRMF
from cdrec.models.layers import dot_scorer, node_rows, take
from cdrec.models.transfer.user_map import UserMap
from cdrec.nn.mlp import tanh_map


def clipped(vectors: Tensor) -> Tensor:
    """The vectors inside the unit ball: `x / max(1, |x|)`."""
    return vectors / vectors.norm(dim=-1, keepdim=True).clamp(min=1)


def triplet_loss(anchors: Tensor, items: Tensor, margin: float) -> Tensor:
    """`mean max(0, margin + |a - positive|^2 - |a - negative|^2)`. Items are [batch, 1 + negatives, dim]."""
    distances = (anchors[:, None] - items).square().sum(2)
    return (margin + distances[:, :1] - distances[:, 1:]).relu().mean()


def distance_scorer(users: Tensor, items: Tensor) -> Scorer:
    """The scorer `-|p - q|^2`, less the `|p|^2` that all of a user's items share."""
    return dot_scorer(2 * users, items, -items.square().sum(1))


class MetricSpace(BPRMF):
    """Collaborative metric learning in one domain: a user lies nearer to their items than to others, by a margin."""

    replayable = True

    def __init__(self, history: History, domain: Domain, *, dim: int, margin: float) -> None:
        super().__init__(history, (domain,), dim=dim, l2=0)
        self.margin = margin

    def loss(self, batch: Triples) -> Tensor:
        vectors = clipped(take(self.table, node_rows(batch, self.n_users)))
        return triplet_loss(vectors[:, 0], vectors[:, 1:], self.margin)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return distance_scorer(*clipped(self.table).tensor_split([self.n_users]))


class SSCDR(UserMap):
    """A map `f` that takes a shared user, and that user's source items, near to the user's target vector.

        loss = mean |f(p_source) - p_target|^2 + item_weight * triplet(p_target; f(q_positive), f(q_negative))
        score(u, i) = -|f(h_u) - q_i|^2

    `h` is the source's vectors after each node has become the mean of itself and its neighbours, `hops` times.
    """

    replayable = True

    def __init__(
        self,
        source_graph: InteractionGraph,
        history: History,
        spaces: tuple[MetricSpace, MetricSpace],
        *,
        hidden: int,
        item_weight: float,
        hops: int,
    ) -> None:
        super().__init__(history, *spaces)
        self.map = tanh_map(self.source.table.shape[1], hidden)
        self.margin = spaces[1].margin
        self.item_weight = item_weight
        edges = source_graph.adjacency
        self.smoothed = clipped(self.source.table)
        for _ in range(hops):
            self.smoothed = (self.smoothed + edges.sum(self.smoothed)) / (edges.degree + 1)

    def mapped(self, user: Tensor) -> Tensor:
        return self.map(self.smoothed[user])

    def loss(self, batch: Triples) -> Tensor:
        """The loss on source rows of shared users."""
        mapped = clipped(self.map(clipped(take(self.source.table, node_rows(batch, self.n_users)))))
        own = clipped(self.target.table[batch.user])
        distance = F.mse_loss(mapped[:, 0], own, reduction="sum") / len(own)
        return distance + self.item_weight * triplet_loss(own, mapped[:, 1:], self.margin)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return distance_scorer(*map(clipped, self.vectors()))
