"""PPGN (Zhao, Li and Fu, CIKM 2019): graph convolutions over both domains, then one MLP per domain."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.graph.interactions import JoinedGraph
from cdrec.graph.lookups import take_in_passing
from cdrec.models.base import Model, Scorer, UserPairs
from cdrec.models.layers import mlp_scorer, table, take
from cdrec.models.losses import paired_bce
from cdrec.nn.dropout import dropout
from cdrec.nn.mlp import finish_mlp, linear_stack, split_tower

POSITIVE_WEIGHT = 5


class PPGN(Model):
    """Graph convolutions over the joined graph of both domains, under an MLP for each.

        E_(k+1) = dropout(LReLU((D + I)^-1 (A + I) E_k W_k + b_k))
        score(u, i) = MLP_domain([z_u; z_i]), where z = [E_0; ...; E_K]

    The loss is both domains' binary cross-entropy, in which a positive weighs `POSITIVE_WEIGHT`.
    """

    domains = DOMAINS
    replayable = True

    def __init__(
        self,
        history: History,
        device: torch.device,
        *,
        dim: int,
        graph_widths: Sequence[int],
        hidden: Sequence[int],
        dropout: float,
    ) -> None:
        super().__init__()
        self.graph = JoinedGraph(history, device)
        self.table = table(self.graph.n_nodes, dim)
        self.convolutions = linear_stack([dim, *graph_widths])
        self.towers = nn.ModuleDict(
            {domain: linear_stack([2 * (dim + sum(graph_widths)), *hidden, 1]) for domain in DOMAINS}
        )
        self.dropout = dropout

    def encode(self, rows: Tensor) -> Tensor:
        layer: Tensor = self.table
        outputs = []
        for number, convolution in enumerate(self.convolutions, 1):
            layer, own = take_in_passing(layer, rows)
            outputs.append(own)
            means = self.graph.average(layer, rows.flatten() if number == len(self.convolutions) else None)
            layer = dropout(F.leaky_relu_(convolution(means), 0.2), self.dropout, self.training)
        return torch.cat([*outputs, layer.unflatten(0, rows.shape) if outputs else take(layer, rows)], dim=-1)

    def loss(self, batch: UserPairs) -> Tensor:
        rows = [batch.items[:, index] + self.graph.first_item[domain] for index, domain in enumerate(DOMAINS)]
        width = batch.items.shape[2]
        users, *items = self.encode(torch.cat([batch.user[:, None], *rows], dim=1)).split([1, width, width], dim=1)
        scores = []
        for domain, candidates in zip(DOMAINS, items, strict=True):
            user_part, item_part, rest = split_tower(self.towers[domain], users, candidates)
            scores.append(finish_mlp(user_part + item_part, rest, self.dropout, self.training))
        return paired_bce(torch.stack(scores, dim=1), batch.labels, batch.share.sign(), POSITIVE_WEIGHT)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        nodes = self.encode(torch.arange(len(self.table), device=self.table.device))
        items = nodes.narrow(0, self.graph.first_item[domain], history[domain].n_items)
        return mlp_scorer(*split_tower(self.towers[domain], nodes[: history.n_users], items))
