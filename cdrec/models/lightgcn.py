"""LightGCN (He et al., SIGIR 2020): the mean of a node table's linear propagations."""

import torch
from torch import Tensor

from cdrec.models.encoder import Encoder, Prompts, View
from cdrec.models.layers import take


class LightGCN(Encoder):
    def forward(self, view: View, table: Tensor, rows: Tensor, prompts: Prompts | None = None) -> tuple[Tensor, Tensor]:
        """A layer is held as `weight * table + bias`, so that one pass over the table separates two sums."""
        wanted, n_users = torch.cat([rows, prompts.rows]) if prompts else rows, view[0].n_users
        weight, bias, layers = torch.ones_like(view[0].scale), None, list[Tensor]()
        for graph in self.graphs(view):
            scale = graph.scale
            scaled_bias = None if bias is None else bias.mul_(scale[:n_users])
            table, taken = graph.hop(table, weight * scale, wanted, scaled_bias, spend=bool(layers))
            weight, taken = scale, taken / scale[wanted]
            if prompts:
                taken, for_prompts = taken.split([len(rows), len(prompts.rows)])
                weight, bias = scale * prompts.keep, prompts.message(for_prompts)
            layers.append(taken)
        last = take(table, rows) * weight[rows]
        if bias is not None:
            last = last + take(bias, rows.clamp(max=n_users - 1)) * (rows < n_users)[:, None]
        layers.append(last)
        return self.read_out(layers), layers[0]
