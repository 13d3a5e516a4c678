"""Fusion: retrieve candidates by a blend of signals, then order them by a small network over the signals."""

from functools import partial
from typing import cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import from_rows, with_values
from cdrec.data.history import Domain, History
from cdrec.errors import CdrecError
from cdrec.graph.mass import SparseMass
from cdrec.models.base import Model, Reason, Scorer, SparseScorer
from cdrec.models.fusion.causes import causes_of
from cdrec.models.fusion.ranker import Ranker
from cdrec.models.fusion.retriever import Retrieved, Retriever
from cdrec.models.fusion.walk import USERS_AT_ONCE
from cdrec.models.layers import in_blocks
from cdrec.nn.threads import side_by_side

_UNREACHED = 1e-9
_ROWS_AT_ONCE = {"cpu": 1 << 13, "cuda": 1 << 22}


class Fusion(Model):
    """A two-stage recommender: retrieval by a blend of signals, then re-ranking.

        p(u, i) = the sum of the signals' probabilities, normalised over the items
        score(u, i) = ranker([log(n_items p(u, i) + 0.01); the signals' features]), for the items with the highest p

    All other items follow those, in the order of `p`.
    """

    scores_strangers = True

    def __init__(self, retriever: Retriever, ranker: Ranker) -> None:
        super().__init__()
        self.retriever = retriever
        self.ranker = ranker
        self.sequence_model = retriever.sequence_model
        self.domains = retriever.history.next_domains
        self.reads_new_items = retriever.content is not None

    def scorer(self, domain: Domain, history: History) -> Scorer:
        retrieve = self.retriever.for_users(domain, self.retriever.history.input_from(history))
        device = self.retriever.device

        def score(user: Tensor) -> Tensor:
            retrieved = retrieve(user)
            return cast(Tensor, retrieved.of_all).scatter_(1, retrieved.candidates, self._reranked(retrieved))

        if not self.retriever.pruned:
            return in_blocks(score, USERS_AT_ONCE[device.type])
        unreached = self.kept(domain, partial(self._unreached, domain))

        def of_block(users: np.ndarray) -> sparse.csr_array:
            retrieved = retrieve(torch.from_numpy(users).to(device))
            reached = cast(SparseMass, retrieved.of_all).rows
            rest = with_values(reached, reached.data + unreached[reached.indices])
            items, scores = (each.cpu().numpy() for each in (retrieved.candidates, self._reranked(retrieved)))
            return rest.maximum(from_rows(items, scores, len(unreached)).sorted_indices())

        def of_users(users: np.ndarray) -> sparse.csr_array:
            size = USERS_AT_ONCE[device.type]
            blocks = np.split(users, range(size, len(users), size))
            scored = side_by_side(of_block, blocks) if device.type == "cpu" else list(map(of_block, blocks))
            return sparse.vstack(scored, format="csr")

        return SparseScorer(unreached, of_users)

    def _reranked(self, retrieved: Retrieved) -> Tensor:
        """The candidates' scores. They are 2 or more, and so above the retrieval probability of any other item."""
        rows = retrieved.features(slice(None)).flatten(0, 1)
        if rows.shape[1] != len(self.ranker.mean):
            raise CdrecError("This data gives fusion other signals than its ranker learnt. Train it again.")
        scores = torch.cat([self.ranker(x) for x in rows.split(_ROWS_AT_ONCE[rows.device.type])])
        scores = scores.view_as(retrieved.candidates)
        return scores - scores.amin(1, keepdim=True) + 2

    def _unreached(self, domain: Domain) -> np.ndarray:
        """Tiny scores by popularity, which order the items that a pruned retrieval leaves at 0."""
        degree = self.retriever.history[domain].item_degree
        return (_UNREACHED * degree / max(1, degree.max())).astype(np.float32)

    def explain(self, domain: Domain, history: History, user: int, items: np.ndarray) -> list[Reason]:
        return causes_of(self.retriever, self.ranker, domain, history, user, items)
