"""XSimGCL (Yu et al., TKDE 2023): LightGCN with noisy layers, whose output is contrasted with one of them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.lookups import take_in_passing
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, node_rows, table, take
from cdrec.models.losses import bpr, l2
from cdrec.nn.contrast import in_batch_nce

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
        self.graph = graph
        self.contrast = contrast
        self.layers = layers
        self.l2 = l2
        self.table = table(graph.n_nodes, dim)

    def start_epoch(self, rng: np.random.Generator) -> None:
        """Drawing costs more than propagating, so each layer of a step takes a random stretch of the epoch's noise."""
        drawn = torch.rand(len(self.table) + _SPARE_NOISE, self.table.shape[1], device=self.table.device)
        self._noise = F.normalize(drawn).mul_(self.contrast.noise)

    def noise(self) -> Tensor:
        return self._noise.narrow(0, int(torch.randint(_SPARE_NOISE, ())), len(self.table))

    def encode(self, rows: Tensor) -> list[Tensor]:
        """The rows' layers from 1 on."""
        layer: Tensor = self.table
        layers = []
        for number in range(1, self.layers + 1):
            is_last = number == self.layers  # no later layer reads the other rows
            layer = self.graph.smooth(layer, rows=rows if is_last else None)
            if self.training:  # a sign has no gradient
                layer.detach().addcmul_(layer.detach().sign(), take(self.noise(), rows) if is_last else self.noise())
            layer, own = (layer, layer) if is_last else take_in_passing(layer, rows)
            layers.append(own)
        return layers

    def loss(self, batch: Triples) -> Tensor:
        rows = node_rows(batch, self.graph.n_users)
        contrast = self.contrast
        layers = [each.unflatten(0, rows.shape) for each in self.encode(rows.flatten())]
        output = sum(layers[1:], layers[0]) / len(layers)
        total = bpr(dot_scores(output)) + self.l2 * l2(output[:, :2])
        for kind in range(2):  # the users, then the positive items
            views = output[:, kind], layers[contrast.layer - 1][:, kind], rows[:, kind]
            total = total + contrast.weight * in_batch_nce(*views, contrast.temperature, repeats=False)
        return total

    def scorer(self, domain: Domain, history: History) -> Scorer:
        nodes = torch.stack(self.encode(torch.arange(self.graph.n_nodes, device=self.graph.device))).mean(0)
        return dot_scorer(*nodes.tensor_split([self.graph.n_users]))
