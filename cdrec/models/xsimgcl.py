"""XSimGCL (Yu et al., TKDE 2023): LightGCN with noisy layers, whose output is contrasted with one of them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, node_rows, table, take
from cdrec.models.losses import bpr, info_nce, l2

_SPARE_NOISE = 4096  # rows


@dataclass(frozen=True)
class NoisyContrast:
    weight: float
    noise: float
    temperature: float
    layer: int


class XSimGCL(Model):
    def __init__(self, graph: InteractionGraph, contrast: NoisyContrast, *, dim: int, layers: int, l2: float) -> None:
        super().__init__()
        self.graph, self.contrast, self.layers, self.l2 = graph, contrast, layers, l2
        self.table = table(graph.n_nodes, dim)

    def start_epoch(self, rng: np.random.Generator) -> None:
        """Drawing costs more than propagating, so each layer of a step takes a random stretch of the epoch's noise."""
        drawn = torch.rand(len(self.table) + _SPARE_NOISE, self.table.shape[1], device=self.table.device)
        self._noise = F.normalize(drawn).mul_(self.contrast.noise)

    def noise(self, count: int) -> Tensor:
        return self._noise.narrow(0, int(torch.randint(_SPARE_NOISE, ())), count)

    def encode(self, rows: Tensor) -> list[Tensor]:
        """The distinct rows' layers from 1 on. As in LightGCN, a layer is held without its last degree scaling."""
        scale, layers = self.graph.scale, list[Tensor]()
        held, _ = self.graph.hop(self.table, scale, rows[:0])
        for _ in range(self.layers - 1):
            if self.training:
                held.detach().addcmul_(held.detach().sign().mul_(self.noise(len(held))), 1 / scale)
            held, taken = self.graph.hop(held, scale * scale, rows, spend=True)
            layers.append(taken / scale[rows])
        last = take(held, rows) * scale[rows]
        return [*layers, last.addcmul(last.detach().sign(), self.noise(len(rows))) if self.training else last]

    def loss(self, batch: Triples) -> Tensor:
        rows, places = node_rows(batch, self.graph.n_users).unique(return_inverse=True)
        layers = self.encode(rows)
        output = sum(layers[1:], layers[0]) / len(layers)
        vectors, contrast = take(output, places), self.contrast
        total = bpr(dot_scores(vectors)) + self.l2 * l2(vectors[:, :2])
        for own in (places[:, 0].unique(), places[:, 1].unique()):
            views = take(output, own), take(layers[contrast.layer - 1], own)
            each = torch.arange(len(own), device=own.device)
            total = total + contrast.weight * info_nce(*views, each, torch.ones_like(own), contrast.temperature)
        return total

    def scorer(self, domain: Domain, history: History) -> Scorer:
        nodes = torch.stack(self.encode(torch.arange(self.graph.n_nodes, device=self.graph.device))).mean(0)
        return dot_scorer(*nodes.tensor_split([self.graph.n_users]))
