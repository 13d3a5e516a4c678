"""SGL (Wu et al., SIGIR 2021): a graph model with a contrast between two random views of its graph."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Scorer, Triples
from cdrec.models.graph.encoder import Encoded, Encoder, Request, View
from cdrec.models.graph.graph_model import GraphModel
from cdrec.models.layers import node_rows
from cdrec.nn.contrast import in_batch_nce, info_nce

Augmentation = Literal["edge", "node", "walk"]
Negatives = Literal["batch", "all"]


@dataclass(frozen=True)
class Contrast:
    """The settings of SGL's contrastive loss."""

    weight: float
    drop_rate: float
    temperature: float
    augmentation: Augmentation = "edge"
    against: Negatives = "batch"


class SGL(GraphModel):
    """A graph model with a contrastive loss between its outputs `z'` and `z''` on two random subgraphs.

    loss = BPR + l2 * penalty + weight * (InfoNCE(z'_users, z''_users) + InfoNCE(z'_items, z''_items))
    """

    replayable = True

    def __init__(self, graph: InteractionGraph, encoder: Encoder, contrast: Contrast, *, dim: int, l2: float) -> None:
        super().__init__(graph, encoder, dim=dim, l2=l2)
        self.contrast = contrast
        self.views: list[View] = []

    def start_epoch(self, rng: np.random.Generator) -> None:
        """Draw the epoch's two views of the graph.

        SGL's "random walk" is a separate edge dropout for each layer.
        """
        drop = self.graph.drop_nodes if self.contrast.augmentation == "node" else self.graph.drop_edges
        graphs = max(1, self.encoder.layers) if self.contrast.augmentation == "walk" else 1
        self.views.clear()  # before the next are made
        self.views = [[drop(self.contrast.drop_rate, rng) for _ in range(graphs)] for _ in range(2)]

    def contrast_requests(self, batch: Triples) -> list[Request]:
        rows = torch.cat([batch.user, batch.items[:, 0] + self.graph.n_users])
        negatives = rows
        if self.contrast.against == "all":
            negatives = torch.arange(self.graph.n_nodes, device=rows.device)
        return list(zip(self.views, (rows, negatives), strict=True))

    def contrast_loss(self, batch: Triples, views: list[Encoded]) -> Tensor:
        """InfoNCE of the batch's users, plus InfoNCE of its positive items."""
        (first, _), (second, _) = views
        against_all = self.contrast.against == "all"
        negatives = second.tensor_split([self.graph.n_users]) if against_all else second.chunk(2)
        kinds = zip(first.chunk(2), negatives, (batch.user, batch.items[:, 0]), strict=True)
        contrast = info_nce if against_all else in_batch_nce
        of_users, of_items = (contrast(*parts, self.contrast.temperature) for parts in kinds)
        return of_users + of_items

    def loss(self, batch: Triples) -> Tensor:
        if not self.contrast.weight:
            return super().loss(batch)
        rows = node_rows(batch, self.graph.n_users)
        whole, *views = self.encode(([self.graph], rows.flatten()), *self.contrast_requests(batch))
        return self.ranking_loss(rows, whole) + self.contrast.weight * self.contrast_loss(batch, views)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        self.views.clear()  # their epoch is over, and encoding every node needs the memory
        return super().scorer(domain, history)


class ContrastOnly(SGL):
    """PGPRec's pre-training model, whose loss is SGL's two InfoNCE terms alone."""

    replayable = True

    def __init__(
        self, graph: InteractionGraph, encoder: Encoder, *, dim: int, drop_rate: float, temperature: float
    ) -> None:
        super().__init__(graph, encoder, Contrast(1, drop_rate, temperature), dim=dim, l2=0)

    def loss(self, batch: Triples) -> Tensor:
        return self.contrast_loss(batch, self.encode(*self.contrast_requests(batch)))
