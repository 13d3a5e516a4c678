"""The one aggregation primitive that every graph model is built on."""

import warnings
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.graph import backend
from cdrec.graph.lookups import hands_over_gradient

_PICKING_COST = 3  # of an edge that is picked out, beside one of a whole sum
_SCALING_COST = 3  # of a whole sum whose senders are scaled first, beside a bare one
_MOST_AROUND = 0.6  # of the nodes


class Adjacency:
    """Edges of one type. `adjacency.sum(x)` gives each receiver the sum of its senders' rows of `x`.

    Only an unweighted sum takes DGL's fast CPU kernel, so degree normalisations are applied to the nodes. Where that
    would cost more than the sum, the edges are `weighted` by the matrix's entries, and torch multiplies. Attention's
    weights follow the order of `senders` and `receivers`.
    """

    def __init__(
        self, matrix: sparse.csr_array, device: torch.device, weighted: bool = False, symmetric: bool = False
    ) -> None:
        """Wrap a matrix of receivers x senders. An edge that it repeats counts each time."""
        # The kernels read 32-bit indices, and so need no copy of them.
        if matrix.indices.dtype != np.int32:
            matrix = sparse.csr_array((matrix.data, *sparse.safely_cast_index_arrays(matrix)), matrix.shape)
        self._matrix = matrix
        self.device = device
        self._weighted = weighted
        self._symmetric = symmetric
        self.kernel = backend.kernel_for(device)
        self._original: Callable[[], Adjacency | None] = lambda: None  # weak, so that a view is freed at once

    @classmethod
    def of(cls, edges: sparse.csr_array, device: torch.device, weighted: bool = False) -> Adjacency:
        """Build an adjacency from a matrix of senders x receivers."""
        return cls(edges.T.tocsr(), device, weighted)

    @property
    def reversed(self) -> Adjacency:
        return self if self._symmetric else self._original() or self._reversed

    @cached_property
    def _reversed(self) -> Adjacency:
        other = Adjacency.of(self._matrix, self.device, self._weighted)
        other._original = weakref.ref(self)
        return other

    @cached_property
    def normalised(self) -> Adjacency:
        """`D^-1/2 A D^-1/2` of a symmetric adjacency, with the degrees in the edges' weights."""
        scale = np.diff(self._matrix.indptr).clip(1).astype(np.float32) ** -0.5
        matrix = self._matrix.copy()
        matrix.data = matrix.data * scale[matrix.tocoo().row] * scale[matrix.indices]
        return Adjacency(matrix, self.device, weighted=True, symmetric=True)

    @property
    def n_edges(self) -> int:
        return self._matrix.nnz

    @cached_property
    def degree(self) -> Tensor:
        return self._tensor(np.diff(self._matrix.indptr)[:, None], torch.float32)

    @cached_property
    def senders(self) -> Tensor:
        return self._tensor(self._matrix.indices, torch.int64)

    @cached_property
    def receivers(self) -> Tensor:
        return self._tensor(self._matrix.tocoo().row, torch.int64)

    def _tensor(self, array: np.ndarray, dtype: torch.dtype) -> Tensor:
        return torch.from_numpy(array).to(self.device, dtype, non_blocking=True)

    def softmax(self, logits: Tensor) -> Tensor:
        """The softmax of edge logits over each receiver's edges."""
        zeros = logits.new_zeros(len(self.degree))
        receivers = self.receivers
        highest = zeros.scatter_reduce(0, receivers, logits.detach(), "amax", include_self=False)
        weights = (logits - highest[receivers]).exp()
        return weights / zeros.index_add(0, receivers, weights).index_select(0, receivers)

    def sum(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """`A x`: each receiver's sum of its senders' rows, with optional edge `weights`."""
        if weights is not None:
            return _WeightedSum.apply(x, weights, self)
        return _Sum.apply(x, self) if x.requires_grad and torch.is_grad_enabled() else self._sum(x)

    def sum_at(self, x: Tensor, rows: Tensor, scale: Tensor | None = None) -> Tensor:
        """Some receivers' sums, `sum(x * scale)[rows]`.

        On the CPU it reads only those rows' edges, where they are few.
        """
        if (picked := self._few_edges_into(rows, 1 if scale is None else _SCALING_COST)) is None:
            return self.sum(x if scale is None else x * scale).index_select(0, rows)
        if scale is not None:
            picked.data *= scale.numpy().take(picked.indices)
        return Adjacency(picked, self.device, weighted=True).sum(x)

    def around(self, rows: Tensor) -> Tensor | None:
        """The nodes `rows` and their neighbours, or None where leaving out the others would not pay.

        Senders and receivers must share one numbering.
        """
        if (picked := self._few_edges_into(rows)) is None:
            return None
        is_near = np.zeros(self._matrix.shape[1], bool)
        is_near[picked.indices] = True
        is_near[rows.numpy()] = True
        return torch.from_numpy(np.flatnonzero(is_near)) if is_near.mean() < _MOST_AROUND else None

    def _few_edges_into(self, rows: Tensor, whole_cost: float = 1) -> sparse.csr_array | None:
        """The matrix's `rows`, or None where a whole sum is cheaper.

        Always None on a GPU, which would have to wait for the rows, and could not replay the step.
        """
        if self.kernel == "torch-csr" or self.device.type != "cpu":
            return None
        starts = self._matrix.indptr
        chosen = rows.numpy()
        are_few = _PICKING_COST * (starts[chosen + 1] - starts[chosen]).sum() < whole_cost * self.n_edges
        return self._matrix[chosen] if are_few else None

    def mean(self, x: Tensor) -> Tensor:
        """Each receiver's mean of its senders' rows; zeros if it has none."""
        return self.sum(x).div_(self.degree.clamp(min=1))

    def _sum(self, x: Tensor) -> Tensor:
        if not self.n_edges:
            return x.new_zeros(self._matrix.shape[0], x.shape[1])
        # For one user's walk, other kernels cost several times more.
        if x.shape[1] == 1 and x.device.type == "cpu":
            return torch.from_numpy(self._matrix @ x.detach().numpy()).to(x.dtype)
        if self.kernel == "torch-csr" or (self._weighted and self.device.type != "cpu"):
            return self._merged_csr.to(x.dtype) @ x
        if self._weighted or self.kernel == "torch-bag":
            return self._weighted_sum(x, self._tensor(self._matrix.data, x.dtype))
        graph = self._graph
        function = backend.load_dgl().function
        graph.srcdata["x"] = x.detach().contiguous()
        graph.update_all(function.copy_u("x", "message"), function.sum("message", "total"))
        del graph.srcdata["x"]
        return graph.dstdata.pop("total")

    def _weighted_sum(self, x: Tensor, weights: Tensor) -> Tensor:
        starts, senders = self._arrays
        return F.embedding_bag(
            senders,
            x.detach().contiguous(),
            starts,
            mode="sum",
            per_sample_weights=weights.detach(),
            include_last_offset=True,
        )

    @cached_property
    def _arrays(self) -> tuple[Tensor, Tensor]:
        return self._tensor(self._matrix.indptr, torch.int32), self._tensor(self._matrix.indices, torch.int32)

    @cached_property
    def _reversed_order(self) -> Tensor:
        """For each edge of `reversed`, its place here."""
        return torch.argsort(self.senders << 32 | self.receivers)

    @cached_property
    def _graph(self) -> Any:
        """The edges as a DGL graph in CSC format.

        Sums read this format alone, and keeping no other halves a graph's memory.
        """
        edges = {("sender", "reaches", "receiver"): ("csc", (*self._arrays, self._arrays[0][:0]))}
        nodes = dict(zip(("receiver", "sender"), self._matrix.shape, strict=True))
        return backend.load_dgl().heterograph(edges, nodes, idtype=torch.int32).formats("csc")

    @cached_property
    def _csr(self) -> Tensor:
        return self._as_torch(self._matrix)

    @cached_property
    def _merged_csr(self) -> Tensor:
        """The matrix for torch, with repeated edges summed, since cuSPARSE takes none."""
        merged = self._matrix.copy()
        merged.sum_duplicates()
        return self._as_torch(merged)

    def _as_torch(self, matrix: sparse.csr_array) -> Tensor:
        starts, senders = (self._tensor(array, torch.int32) for array in (matrix.indptr, matrix.indices))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            values = self._tensor(matrix.data, torch.float32)
            return torch.sparse_csr_tensor(starts, senders, values, matrix.shape, check_invariants=False)


class _Sum(torch.autograd.Function):
    """`A x` as an autograd operation.

    The gradient of a sum over edges is the sum over the reversed edges, so nothing is kept for it.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, adjacency: Adjacency) -> Tensor:
        ctx.adjacency = adjacency
        return adjacency.sum(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        hands_over_gradient(ctx)
        return ctx.adjacency.reversed.sum(gradient), None


class SelfAdjoint(torch.autograd.Function):
    """`M x` for a symmetric `M`, as an autograd operation. `product` must give a new tensor.

    The backward pass is the same call, and keeps no activations.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.product = product
        return product(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        hands_over_gradient(ctx)
        return ctx.product(gradient), None


class _WeightedSum(torch.autograd.Function):
    """`A x` with learned edge weights in `A`, as an autograd operation.

    Holds no edges x width tensor. The weights' gradient is a product that is computed at the edges alone.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, adjacency: Adjacency) -> Tensor:
        ctx.save_for_backward(x, weights)
        ctx.adjacency = adjacency
        return adjacency._weighted_sum(x, weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        x, weights = ctx.saved_tensors
        adjacency = ctx.adjacency
        of_weights = None
        if ctx.needs_input_grad[1]:
            of_weights = torch.sparse.sampled_addmm(adjacency._csr.to(x.dtype), gradient, x.T, beta=0).values()
        return adjacency.reversed._weighted_sum(gradient, weights[adjacency._reversed_order]), of_weights, None
