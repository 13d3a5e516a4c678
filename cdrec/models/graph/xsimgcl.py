"""XSimGCL (Yu et al., TKDE 2023): LightGCN with noisy layers, whose output is contrasted with one of them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.graph.interactions import InteractionGraph
from cdrec.graph.lookups import take_in_passing
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, node_rows, table, take
from cdrec.models.losses import bpr, l2
from cdrec.nn.contrast import in_batch_nce
from cdrec.nn.noise import NoisePool, perturb_


@dataclass(frozen=True)
class NoisyContrast:
    """The settings of XSimGCL's noise and contrastive loss."""

    weight: float
    noise: float
    temperature: float
    layer: int


class XSimGCL(Model):
    """LightGCN with noise in training, and a contrast of its output with one layer.

    M = sym(A) E_k
    E_(k+1) = M + sign(M) * noise * normalize(uniform)
    z = mean(E_1 ... E_K)
    loss = BPR + l2 * penalty + weight * (InfoNCE(z, E_layer) of the users + that of the positive items)
    """

    def __init__(self, graph: InteractionGraph, contrast: NoisyContrast, *, dim: int, layers: int, l2: float) -> None:
        super().__init__()
        self.graph = graph
        self.contrast = contrast
        self.layers = layers
        self.l2 = l2
        self.table = table(graph.n_nodes, dim)

    def start_epoch(self, rng: np.random.Generator) -> None:
        self._noise = NoisePool(self.table, self.contrast.noise)

    def noise(self) -> Tensor:
        return self._noise.sample()

    def encode(self, rows: Tensor) -> list[Tensor]:
        """The rows' layers from 1 on."""
        layer: Tensor = self.table
        layers = []
        for number in range(1, self.layers + 1):
            is_last = number == self.layers  # no later layer reads the other rows
            layer = self.graph.smooth(layer, rows=rows if is_last else None)
            if self.training:
                perturb_(layer, take(self.noise(), rows) if is_last else self.noise())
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
