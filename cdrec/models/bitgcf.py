"""BiTGCF (Liu, Li, Li and Pan, CIKM 2020): a graph per domain, exchanging user vectors after every layer."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, dropout, node_rows, table, take
from cdrec.models.losses import bce, l2


class BiTGCF(Model):
    domains = DOMAINS

    def __init__(
        self,
        history: History,
        device: torch.device,
        *,
        dim: int,
        layers: int,
        retention: float,
        dropout: float,
        l2: float,
    ) -> None:
        super().__init__()
        self.graphs = {domain: InteractionGraph(history[domain], device) for domain in DOMAINS}
        self.tables = nn.ParameterDict({domain: table(graph.n_nodes, dim) for domain, graph in self.graphs.items()})
        self.n_users, self.layers, self.dropout, self.l2 = history.n_users, layers, dropout, l2
        for domain, other in zip(DOMAINS, DOMAINS[::-1], strict=True):
            share = _borrowed_share(history[domain].user_degree, history[other].user_degree, retention)
            self.register_buffer(f"{domain}_borrows", share, persistent=False)

    def transfer(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Both domains' new user rows, each from the old pair."""
        return source.lerp(target, self.get_buffer("source_borrows")), target.lerp(
            source, self.get_buffer("target_borrows")
        )

    def encode(self, rows: dict[Domain, Tensor]) -> dict[Domain, Tensor]:
        layer: dict[Domain, Tensor] = {domain: self.tables[domain] for domain in DOMAINS}
        outputs = {domain: [take(layer[domain], rows[domain])] for domain in rows}
        for _ in range(self.layers):
            users, items = zip(*(self._propagate(domain, layer[domain]) for domain in DOMAINS), strict=True)
            layer = {
                domain: torch.cat(parts) for domain, *parts in zip(DOMAINS, self.transfer(*users), items, strict=True)
            }
            for domain in rows:
                outputs[domain].append(F.normalize(take(layer[domain], rows[domain]), dim=-1))
        return {domain: torch.cat(blocks, dim=-1) for domain, blocks in outputs.items()}

    def _propagate(self, domain: Domain, nodes: Tensor) -> tuple[Tensor, ...]:
        messages = self.graphs[domain].smooth(nodes)
        nodes = dropout(torch.addcmul(nodes, messages, nodes).add_(messages), self.dropout, self.training)
        return nodes.split([self.n_users, len(nodes) - self.n_users])

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        vectors = self.encode({domain: node_rows(batch[domain], self.n_users) for domain in DOMAINS})
        source, target = (bce(dot_scores(vectors[domain])) + self.l2 * l2(vectors[domain]) for domain in DOMAINS)
        return source + target

    def scorer(self, domain: Domain, history: History) -> Scorer:
        graph = self.graphs[domain]
        nodes = self.encode({domain: torch.arange(graph.n_nodes, device=graph.device)})[domain]
        return dot_scorer(nodes[: self.n_users], nodes[self.n_users :])


def _borrowed_share(own: np.ndarray, other: np.ndarray, retention: float) -> Tensor:
    """The weight of the other domain's row in a user's new row, from the user's two degrees.

    A user with nothing in the other domain borrows nothing. One with nothing in this domain still borrows: the row
    is isolated here, so training is the same, and it gives that user recommendations.
    """
    share = (other / np.maximum(own + other, 1) + 1 - retention) / 2
    return torch.from_numpy(np.where(other > 0, share, 0)).float()[:, None]
