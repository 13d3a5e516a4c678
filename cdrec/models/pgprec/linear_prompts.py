"""PGPRec's fast path, on a frozen LightGCN of two or three layers.

What is tuned enters at the users' layer 1, or multiplies sums of frozen vectors. Those sums are taken once for a view.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.graph.adjacency import Adjacency
from cdrec.graph.lookups import take_in_passing
from cdrec.graph.prompts import PromptGraph
from cdrec.models.graph.encoder import Encoded
from cdrec.models.graph.lightgcn_on_users import last_layer
from cdrec.models.layers import take
from cdrec.nn.linear import linear

if TYPE_CHECKING:
    from cdrec.models.pgprec.model import PGPRec

DEPTHS = (2, 3)


def encode_linearly(model: PGPRec, graphs: list[PromptGraph], rows: list[Tensor]) -> list[Encoded]:
    """Encode each view as `PGPRec.encode_plainly` does, from cached sums of the frozen vectors.

    All views have the same prompts, and so the same message at layer 1.
    """
    whole = cast(PromptGraph, model.graph)
    layers = model.encoder.layers
    soft = model.soft_prompts.sum(0)
    place = take(model.offset_of_node, torch.cat(rows))
    offsets, taken = take_in_passing(model.offsets, place.clamp(min=0))
    own_offsets = (taken * (place[:, None] >= 0)).split(list(map(len, rows)))
    start = graphs[-1].memo.kept((model.key, "start", *graphs[:-1]), lambda: first_sums(graphs, model.tuned_items))
    hinted, *of_offsets = start.sum(offsets).split(whole.n_users)
    frozen_hints = whole.memo.kept(
        (model.key, "hints"), lambda: Adjacency(whole.hints, whole.device).sum(take(model.table, model.hard_rows))
    )
    message = linear(hinted + frozen_hints, model.value_map.T, model.mapped(soft))
    encoded = []
    for graph, own_rows, own, started in zip(graphs, rows, own_offsets, of_offsets, strict=True):
        frozen = graph.memo.kept(model.key, partial(FrozenView, graph, model.table, model.hard_rows, layers))
        total = frozen.total(graph, own_rows, started, message, soft, model.mapped) + own
        encoded.append((total / (layers + 1), take(model.table, own_rows) + own))
    return encoded


def first_sums(graphs: Sequence[PromptGraph], tuned_items: np.ndarray) -> Adjacency:
    """The sparse map from the tuned offsets to the sums that read them.

    Its rows are each user's sum over hard prompts, and below it the users' layer 1 on each view.
    """
    graph = graphs[0]
    of_prompts = graph.hints.copy()
    of_prompts.indices = np.searchsorted(tuned_items, graph.hard_items)[of_prompts.indices].astype(
        of_prompts.indptr.dtype
    )
    of_prompts.resize(graph.n_users, len(tuned_items))
    of_items = (each.user_layers.from_items(each.items_share.cpu().numpy()[:, 0])[:, tuned_items] for each in graphs)
    return Adjacency(sparse.vstack([of_prompts, *of_items], format="csr"), graph.device, weighted=True)


class FrozenView:
    """The part of the propagation on one view that no tuned weight changes, computed once."""

    def __init__(self, graph: PromptGraph, table: Tensor, hard_rows: Tensor, layers: int) -> None:
        self.layers = layers
        hints = graph.hints * graph.per_neighbour.cpu().numpy()
        hints = sparse.vstack(
            [hints, sparse.csr_array((graph.interactions.n_items, hints.shape[1]), dtype=hints.dtype)], format="csr"
        )
        self._hints = Adjacency(hints, graph.device, weighted=True)
        self._into_hard = Adjacency(graph.user_layers.into_items()[graph.hard_items], graph.device, weighted=True)
        self._message_share = graph.per_neighbour * graph.user_scale

        passing = replace(graph)  # steps do not need what `smooth` builds

        def step(layer: Tensor) -> Tensor:
            return passing.smooth(layer).mul_(graph.gathered_share)

        # For all nodes: the sum of the layers without messages, the frozen hard prompts that P_V maps, and the weight
        # of the soft prompts beside them. Layer 1's message is left to the steps.
        layer = step(table)
        soft = F.pad(graph.per_neighbour, (0, 0, 0, graph.interactions.n_items))
        self._plain = table + layer
        self._hard = self._hints.sum(take(layer, hard_rows))
        self._soft = soft
        layer = step(layer)
        self._plain += layer
        if layers == 3:
            self._plain += step(layer)
            self._hard += step(self._hard).add_(self._hints.sum(take(layer, hard_rows)))
            self._soft = 2 * soft + step(soft)

    def total(
        self,
        graph: PromptGraph,
        rows: Tensor,
        of_offsets: Tensor,
        message: Tensor,
        soft: Tensor,
        mapped: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """The sum of the rows' layers, less their own offsets."""
        users = of_offsets.addcmul(message, self._message_share)
        total = graph.user_layers.spread_at(users, rows) + take(self._plain, rows)
        prompts = take(self._hard, rows).addcmul(take(self._soft, rows), soft)
        if self.layers == 3:
            total = total.addcmul(last_layer(graph, users, rows), take(graph.gathered_share, rows))
            prompts = prompts + self._hints.sum_at(self._into_hard.sum(users), rows)
        return total + mapped(prompts)
