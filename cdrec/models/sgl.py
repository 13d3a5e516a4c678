"""SGL (Wu et al., SIGIR 2021): LightGCN with an in-batch contrast between two edge-dropout views."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Triples
from cdrec.models.lightgcn import LightGCN
from cdrec.models.losses import info_nce


@dataclass(frozen=True)
class Contrast:
    weight: float
    drop_rate: float
    temperature: float


class SGL(LightGCN):
    def __init__(self, graph: InteractionGraph, contrast: Contrast, *, dim: int, layers: int, l2: float) -> None:
        super().__init__(graph, dim=dim, layers=layers, l2=l2)
        self.contrast = contrast
        self.views: list[InteractionGraph] = []

    def start_epoch(self, rng: np.random.Generator) -> None:
        self.views = [self.graph.drop_edges(self.contrast.drop_rate, rng) for _ in range(2)]

    def contrast_loss(self, batch: Triples) -> Tensor:
        """InfoNCE among the batch's users, plus InfoNCE among its positive items."""
        users, user_counts = batch.user.unique(return_counts=True)
        items, item_counts = batch.items[:, 0].unique(return_counts=True)
        rows = torch.cat([users, items + self.graph.n_users])
        first, second = (self.encode(view, rows)[0].split([len(users), len(items)]) for view in self.views)
        temperature = self.contrast.temperature
        return info_nce(first[0], second[0], user_counts, temperature) + info_nce(
            first[1], second[1], item_counts, temperature
        )

    def loss(self, batch: Triples) -> Tensor:
        ranking = super().loss(batch)
        return ranking + self.contrast.weight * self.contrast_loss(batch) if self.contrast.weight else ranking


class ContrastOnly(SGL):
    """PGPRec's pre-training objective."""

    def loss(self, batch: Triples) -> Tensor:
        return self.contrast_loss(batch)
