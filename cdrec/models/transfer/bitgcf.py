"""BiTGCF (Liu, Li, Li and Pan, CIKM 2020): a graph per domain, exchanging user vectors after every layer."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.lookups import take_in_passing
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, table, take
from cdrec.models.losses import bce, l2
from cdrec.nn.bilinear import sum_and_product
from cdrec.nn.dropout import dropout


class BiTGCF(Model):
    """Graph convolutions in each domain, with a transfer between a user's two vectors after every layer.

        M = sym(A) E_k
        E_(k+1) = dropout(E_k + M + M * E_k), and then for a user: e = (1 - s) e + s e_other
        s = (other degree / both degrees + 1 - retention) / 2
        score(u, i) = z_u . z_i, where z = [E_0; normalize(E_1); ...; normalize(E_K)]

    The loss is binary cross-entropy with an L2 penalty, summed over the domains. A domain alone has no transfer.
    """

    replayable = True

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
        domains: tuple[Domain, ...] = DOMAINS,
    ) -> None:
        super().__init__()
        self.domains = domains
        self.graphs = {domain: InteractionGraph(history[domain], device) for domain in domains}
        self.tables = nn.ParameterDict({domain: table(graph.n_nodes, dim) for domain, graph in self.graphs.items()})
        self.n_users = history.n_users
        self.layers = layers
        self.dropout = dropout
        self.l2 = l2
        for domain, other in zip(DOMAINS, DOMAINS[::-1], strict=True):
            share = _borrowed_share(history[domain].user_degree, history[other].user_degree, retention)
            self.register_buffer(f"{domain}_borrows", share, persistent=False)

    def transfer(self, source: Tensor, target: Tensor, users: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Both domains' new user rows, each from the old pair."""
        shares = [self.get_buffer(f"{domain}_borrows")[users] for domain in DOMAINS]
        return source.lerp(target, shares[0]), target.lerp(source, shares[1])

    def encode(self, users: Tensor, items: dict[Domain, Tensor]) -> dict[Domain, Tensor]:
        """Each domain's output for the same users, followed by that for its own items."""
        rows = {domain: torch.cat([users, items[domain] + self.n_users]) for domain in self.domains}
        layer: dict[Domain, Tensor] = {domain: self.tables[domain] for domain in self.domains}
        outputs: dict[Domain, list[Tensor]] = {domain: [] for domain in self.domains}
        for number in range(1, self.layers + 1):
            is_last = number == self.layers  # no later layer reads the other rows
            for domain, graph in self.graphs.items():
                nodes, own = take_in_passing(layer[domain], rows[domain])
                outputs[domain].append(own)
                messages = graph.smooth(nodes, rows=rows[domain] if is_last else None)
                mixed = sum_and_product(own if is_last else nodes, messages)
                layer[domain] = dropout(mixed, self.dropout, self.training)
            if len(layer) > 1:
                layer = self._exchanged(layer, users if is_last else None)
        for domain, blocks in outputs.items():
            blocks.append(layer[domain] if self.layers else take(layer[domain], rows[domain]))
        return {domain: torch.cat([first, *map(F.normalize, rest)], 1) for domain, (first, *rest) in outputs.items()}

    def _exchanged(self, layer: dict[Domain, Tensor], users: Tensor | None) -> dict[Domain, Tensor]:
        """The layer after the transfer. Its first rows are those of these users, or else of all."""
        count, which = (self.n_users, slice(None)) if users is None else (len(users), users)
        of_users, of_items = zip(*(each.split([count, len(each) - count]) for each in layer.values()), strict=True)
        parts = zip(DOMAINS, self.transfer(of_users[0], of_users[1], which), of_items, strict=True)
        return {domain: torch.cat(own) for domain, *own in parts}

    def loss(self, batch: dict[Domain, Triples] | Triples) -> Tensor:
        batch = {"target": batch} if isinstance(batch, Triples) else batch
        users = torch.cat([batch[domain].user for domain in self.domains])
        outputs = self.encode(users, {domain: batch[domain].items.flatten() for domain in self.domains})
        losses = []
        for side, domain in enumerate(self.domains):
            *of_users, of_items = outputs[domain].split(
                [*(len(batch[each].user) for each in self.domains), batch[domain].items.numel()]
            )
            vectors = torch.cat([of_users[side][:, None], of_items.unflatten(0, batch[domain].items.shape)], dim=1)
            losses.append(bce(dot_scores(vectors)) + self.l2 * l2(vectors))
        return torch.stack(losses).sum()

    def scorer(self, domain: Domain, history: History) -> Scorer:
        graph = self.graphs[domain]
        users, items = (torch.arange(n, device=graph.device) for n in (self.n_users, graph.interactions.n_items))
        nodes = self.encode(users, dict.fromkeys(self.domains, items[:0]) | {domain: items})[domain]
        return dot_scorer(nodes[: self.n_users], nodes[self.n_users :])


def _borrowed_share(own: np.ndarray, other: np.ndarray, retention: float) -> Tensor:
    """The weight of the other domain's row in a user's new row, from the user's two degrees.

    A user with nothing in the other domain borrows nothing. One with nothing in this domain still borrows: the row
    is isolated here, so training is the same, and it gives that user recommendations.
    """
    share = (other / np.maximum(own + other, 1) + 1 - retention) / 2
    return torch.from_numpy(np.where(other > 0, share, 0)).float()[:, None]
