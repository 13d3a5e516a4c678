"""Graphs with several types of nodes and edges."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.graph import backend
from cdrec.graph.adjacency import Adjacency

EdgeType = tuple[str, str, str]  # sender's node type, relation, receiver's node type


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
        return Adjacency(_matrix_of(self.dgl[kind]), self.device)

    def undirected(self, *node_types: str) -> Adjacency:
        """Both directions of every edge among `node_types`, over one table that stacks those types in order."""
        counts = [self.dgl.num_nodes(node_type) for node_type in node_types]
        first_row = {node_type: sum(counts[:index]) for index, node_type in enumerate(node_types)}
        starts = []
        ends = []
        for kind in self.dgl.canonical_etypes:
            if kind[0] in first_row and kind[2] in first_row:
                start, end = self.dgl.edges(etype=kind)
                starts.append(start.numpy() + first_row[kind[0]])
                ends.append(end.numpy() + first_row[kind[2]])
        edges = _sorted_edges(np.concatenate(starts + ends), np.concatenate(ends + starts))
        return Adjacency(
            _matrix_of(backend.load_dgl().graph(edges, num_nodes=sum(counts))), self.device, symmetric=True
        )


def _matrix_of(graph: Any) -> sparse.csr_array:
    starts, senders, _ = (array.numpy() for array in graph.formats("csc").adj_tensors("csc"))
    shape = graph.num_dst_nodes(), graph.num_src_nodes()
    return sparse.csr_array((np.ones(len(senders), np.float32), senders, starts), shape)


def _sorted_edges(senders: np.ndarray, receivers: np.ndarray) -> tuple[Tensor, Tensor]:
    """An edge list, sorted by sender and then by receiver.

    Sorted edges give sorted CSR rows, which cuSPARSE expects and the CPU cache prefers.
    """
    keys = np.sort(senders.astype(np.int64) << 32 | receivers)
    return torch.from_numpy((keys >> 32).astype(np.int32)), torch.from_numpy(keys.astype(np.int32))
