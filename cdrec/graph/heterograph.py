"""Typed graphs, and the one aggregation primitive that every graph model is built on."""

import warnings
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.graph import backend

EdgeType = tuple[str, str, str]  # sender's node type, relation, receiver's node type
_PICKING_COST = 3  # of an edge that is picked out, beside one of a whole sum


class Adjacency:
    """Edges of one type. `adjacency.sum(x)` gives each receiver the sum of its senders' rows of `x`.

    Only an unweighted sum takes DGL's fast CPU kernel, so degree normalisations are applied to the nodes. Weights,
    where attention needs them, follow the order of `senders` and `receivers`.
    """

    def __init__(self, graph: Any, device: torch.device, symmetric: bool = False) -> None:
        # Sums read this format alone, and keeping no other halves a graph's memory.
        self._structure, self.device, self._symmetric = graph.formats("csc"), device, symmetric
        self.kernel = backend.kernel_for(device)
        self._original: Callable[[], Adjacency | None] = lambda: None  # weak, so that a view is freed at once
        self.degree: Tensor = self._structure.in_degrees().to(device, torch.float32)[:, None]

    @classmethod
    def of(cls, edges: sparse.csr_array, device: torch.device) -> "Adjacency":
        """From a matrix of senders x receivers."""
        kind = ("sender", "reaches", "receiver")
        return Heterograph(dict(zip(kind[::2], edges.shape, strict=True)), {kind: edges.nonzero()}, device).adjacency(
            kind
        )

    @property
    def reversed(self) -> "Adjacency":
        return self if self._symmetric else self._original() or self._reversed

    @cached_property
    def _reversed(self) -> "Adjacency":
        other = Adjacency(backend.load_dgl().reverse(self._structure), self.device)
        other._original = weakref.ref(self)
        return other

    @property
    def n_edges(self) -> int:
        return self._structure.num_edges()

    @cached_property
    def senders(self) -> Tensor:
        return self._structure.adj_tensors("csc")[1].to(self.device, torch.int64)

    @cached_property
    def receivers(self) -> Tensor:
        return torch.repeat_interleave(self._starts.diff())

    @cached_property
    def _starts(self) -> Tensor:
        return self._structure.adj_tensors("csc")[0].to(self.device, torch.int64)

    def softmax(self, logits: Tensor) -> Tensor:
        """Over each receiver's edges."""
        zeros, receivers = logits.new_zeros(len(self.degree)), self.receivers
        highest = zeros.scatter_reduce(0, receivers, logits.detach(), "amax", include_self=False)
        weights = (logits - highest[receivers]).exp()
        return weights / zeros.index_add(0, receivers, weights).index_select(0, receivers)

    def sum(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        if weights is not None:
            return _WeightedSum.apply(x, weights, self)
        return _Sum.apply(x, self) if x.requires_grad and torch.is_grad_enabled() else self._sum(x)

    def sum_at(self, x: Tensor, rows: Tensor, scale: Tensor | None = None) -> Tensor:
        """`sum(x * scale)[rows]`. On the CPU it reads only those rows' edges, where they are few."""
        if self.kernel == "dgl" and self.device.type == "cpu":
            starts = self._starts[rows]
            counts = self._starts[rows + 1] - starts
            if _PICKING_COST * int(counts.sum()) < self.n_edges:
                owner, offsets = torch.repeat_interleave(counts), counts.cumsum(0) - counts
                senders = self.senders.take(torch.arange(len(owner)) + (starts - offsets).take(owner))
                return _PickedSum.apply(x, senders, owner, offsets, None if scale is None else scale.take(senders))
        return self.sum(x if scale is None else x * scale).index_select(0, rows)

    def mean(self, x: Tensor) -> Tensor:
        """Zeros for a receiver without senders."""
        return self.sum(x).div_(self.degree.clamp(min=1))

    def _weighted_sum(self, x: Tensor, weights: Tensor) -> Tensor:
        bags = self.senders, x.detach().contiguous(), self._starts[:-1]
        return F.embedding_bag(*bags, mode="sum", per_sample_weights=weights.detach())

    @cached_property
    def _reversed_order(self) -> Tensor:
        """For each edge of `reversed`, its place here."""
        return torch.argsort(self.senders << 32 | self.receivers)

    def _sum(self, x: Tensor) -> Tensor:
        if self.kernel == "torch-csr":
            return self._counts.to(x.dtype) @ x
        graph, function = self._graph, backend.load_dgl().function
        if not graph.num_edges():
            return x.new_zeros(graph.num_dst_nodes(), x.shape[1])
        graph.srcdata["x"] = x.detach().contiguous()
        graph.update_all(function.copy_u("x", "message"), function.sum("message", "total"))
        del graph.srcdata["x"]
        return graph.dstdata.pop("total")

    @cached_property
    def _graph(self) -> Any:
        return self._structure.to(self.device)

    @cached_property
    def _counts(self) -> Tensor:
        """`_csr` with repeated edges merged, as cuSPARSE needs."""
        repeats = (self.senders.diff() == 0) & (self.receivers.diff() == 0)
        if not repeats.any():
            return self._csr
        edges = torch.stack([self.receivers, self.senders])
        merged = torch.sparse_coo_tensor(edges, self._csr.values(), self._csr.shape, check_invariants=False)
        return merged.coalesce().to_sparse_csr()

    @cached_property
    def _csr(self) -> Tensor:
        graph = self._structure
        starts, senders, _ = graph.adj_tensors("csc")
        shape = (graph.num_dst_nodes(), graph.num_src_nodes())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            matrix = torch.sparse_csr_tensor(starts, senders, torch.ones(len(senders)), shape, check_invariants=False)
            return matrix.to(self.device)


class _Sum(torch.autograd.Function):
    """The gradient of a sum over edges is the sum over the reversed edges, so nothing is kept for it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, adjacency: Adjacency) -> Tensor:
        ctx.adjacency = adjacency
        return adjacency.sum(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.adjacency.reversed.sum(gradient), None


class SelfAdjoint(torch.autograd.Function):
    """Applies a symmetric linear map. The backward pass is the same call, and keeps no activations."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.product = product
        return product(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.product(gradient), None


class _PickedSum(torch.autograd.Function):
    """Over a list of edges that is sorted by `owner`, the output row."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, senders: Tensor, owner: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor:
        ctx.edges, ctx.shape = (senders, owner, weights), x.shape
        return F.embedding_bag(senders, x.detach().contiguous(), offsets, mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        senders, owner, weights = ctx.edges
        messages = gradient.index_select(0, owner)
        messages = messages if weights is None else messages.mul_(weights[:, None])
        return gradient.new_zeros(ctx.shape).index_add_(0, senders, messages), None, None, None, None


class _WeightedSum(torch.autograd.Function):
    """Holds no edges x width tensor. The weights' gradient is a product that is computed at the edges alone."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, adjacency: Adjacency) -> Tensor:
        ctx.save_for_backward(x, weights)
        ctx.adjacency = adjacency
        return adjacency._weighted_sum(x, weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (x, weights), adjacency, of_weights = ctx.saved_tensors, ctx.adjacency, None
        if ctx.needs_input_grad[1]:
            of_weights = torch.sparse.sampled_addmm(adjacency._csr.to(x.dtype), gradient, x.T, beta=0).values()
        return adjacency.reversed._weighted_sum(gradient, weights[adjacency._reversed_order]), of_weights, None


class Heterograph:
    """A DGL heterograph. Its structure stays on the CPU; its adjacencies compute on `device`."""

    def __init__(
        self, nodes: Mapping[str, int], edges: Mapping[EdgeType, tuple[np.ndarray, np.ndarray]], device: torch.device
    ) -> None:
        self.device = device
        self.dgl = backend.load_dgl().heterograph(
            {kind: _sorted_edges(*ends) for kind, ends in edges.items()}, dict(nodes), idtype=torch.int32
        )

    def adjacency(self, kind: EdgeType) -> Adjacency:
        return Adjacency(self.dgl[kind], self.device)

    def undirected(self, *node_types: str) -> Adjacency:
        """Both directions of every edge among `node_types`, over one table that stacks those types in order."""
        counts = [self.dgl.num_nodes(node_type) for node_type in node_types]
        first_row = {node_type: sum(counts[:index]) for index, node_type in enumerate(node_types)}
        starts, ends = [], []
        for kind in self.dgl.canonical_etypes:
            if kind[0] in first_row and kind[2] in first_row:
                start, end = self.dgl.edges(etype=kind)
                starts.append(start.numpy() + first_row[kind[0]])
                ends.append(end.numpy() + first_row[kind[2]])
        edges = _sorted_edges(np.concatenate(starts + ends), np.concatenate(ends + starts))
        return Adjacency(backend.load_dgl().graph(edges, num_nodes=sum(counts)), self.device, symmetric=True)


def _sorted_edges(senders: np.ndarray, receivers: np.ndarray) -> tuple[Tensor, Tensor]:
    """Sorted edges give sorted CSR rows, which cuSPARSE expects and the CPU cache prefers."""
    keys = np.sort(senders.astype(np.int64) << 32 | receivers)
    return torch.from_numpy((keys >> 32).astype(np.int32)), torch.from_numpy(keys.astype(np.int32))
