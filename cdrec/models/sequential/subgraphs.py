"""MIFN's knowledge graph, and the part of it around each input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import binary_matrix, place_in_group
from cdrec.data.history import DOMAINS, History
from cdrec.data.sequences import PADDING
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.transitions import directed
from cdrec.models.classic.neighbours import best_per_row, nearest_items, tie_breaker

HOPS = 2
_MOST_TAILS = 50  # of one entity in one relation; a category can hold thousands of items
_COOCCURRING = 20
_ONE_USER_IN = 5


@dataclass(frozen=True)
class Subgraphs:
    """A batch of inputs' subgraphs: their entities, and the edges of each relation."""

    entities: Tensor  # [inputs, nodes], padded
    relations: list[Adjacency]  # over all inputs' nodes, row after row


def flow_learners(history: History) -> np.ndarray:
    """The fifth of the users who add no co-occurrence link, and who alone train the knowledge flow on those links.

    A user's own events would link each input to its answer, as never happens at test.
    """
    return np.arange(history.n_users) % _ONE_USER_IN == 0


def cooccurrence_relation(history: History) -> sparse.csr_array:
    """Links from each item to those that share the most users with it, leaving out the `flow_learners`."""
    owned = history.pooled(DOMAINS)[np.flatnonzero(~flow_learners(history))]
    return nearest_items(owned, _COOCCURRING, lambda together: together.data, pooled=True)


class KnowledgeGraph:
    """Relations between entities, which are the pooled items and then the categories."""

    def __init__(
        self, links: Sequence[sparse.csr_array], memberships: sparse.csr_array, learners: np.ndarray | None = None
    ) -> None:
        """Build it from item links and category memberships. Only `learners` may train on it, if they are given."""
        n_items, n_categories = memberships.shape
        self.size = n_items + n_categories
        self.learners = learners
        relations = [relation.tocoo() for relation in links]
        if n_categories:
            relations.append(sparse.block_array([[None, memberships], [memberships.T, None]], format="coo"))
        self.relations = [self._capped(relation) for relation in relations]
        self._reach = sum(self.relations[1:], self.relations[0]).sign()

    def _capped(self, relation: sparse.coo_array) -> sparse.csr_array:
        kept = best_per_row(relation, _MOST_TAILS, tie_breaker(relation))
        return binary_matrix(relation.row[kept], relation.col[kept], (self.size, self.size))

    def entities_around(self, inputs: np.ndarray, nodes: int) -> np.ndarray:
        """Each row's items, then hop by hop the entities that most of the kept ones link to, up to `nodes`."""
        entities = np.pad(inputs, ((0, 0), (0, nodes - inputs.shape[1])), constant_values=PADDING)
        for _ in range(HOPS):
            used = (entities != PADDING).sum(1)
            row, place = np.nonzero((entities != PADDING) & (used < nodes)[:, None])
            kept = binary_matrix(row, entities[row, place], (len(inputs), self.size))
            votes = kept @ self._reach
            votes = (votes - votes * kept).tocoo()
            best = best_per_row(votes, nodes, votes.data, tie_breaker(votes))
            row = votes.row[best]
            place = used[votes.row[best]] + place_in_group(votes.row[best])
            entities[row[place < nodes], place[place < nodes]] = votes.col[best][place < nodes]
        return entities[:, : max(1, (entities != PADDING).sum(1).max())]

    def subgraphs(self, inputs: np.ndarray, nodes: int, device: torch.device) -> Subgraphs:
        """The subgraph on the entities around each input.

        Every relation also gets self-loops, and an edge from each input item to the next.
        """
        entities = self.entities_around(inputs, nodes)
        width = entities.shape[1]
        row, place = np.nonzero(entities != PADDING)
        node = row * width + place
        entity = entities[row, place]
        node_of = np.full((len(inputs), self.size), -1, np.int32)
        node_of[row, entity] = node
        followers = node[(place > 0) & (place < (inputs != PADDING).sum(1)[row])]
        adjacencies = []
        for relation in self.relations:
            edges = relation[entity].tocoo()
            tails = node_of[row[edges.row], edges.col]
            senders = np.concatenate([node[edges.row[tails >= 0]], node, followers - 1])
            receivers = np.concatenate([tails[tails >= 0], node, followers])
            adjacencies.append(directed(senders, receivers, entities.size, device, binary=True))
        return Subgraphs(torch.from_numpy(entities).to(device, non_blocking=True), adjacencies)

    def crossing_share(self, n_source: int, n_items: int) -> float:
        """The share of the links between items that join the two domains."""
        links = self._reach[:n_items, :n_items].tocoo()
        return float(((links.row < n_source) != (links.col < n_source)).sum() / max(1, links.nnz))
