"""Fusion: retrieve candidates by a blend of signals, then order them by a small network over the signals."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.errors import CdrecError
from cdrec.graph.mass import SparseMass
from cdrec.models.base import Model, Reason, Scorer
from cdrec.models.fusion.causes import causes_of
from cdrec.models.fusion.ranker import Ranker
from cdrec.models.fusion.retriever import Retriever
from cdrec.models.fusion.walk import USERS_AT_ONCE
from cdrec.models.layers import in_blocks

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

        def score(user: Tensor) -> Tensor:
            """All items' scores: 2 or more for the candidates, and the retrieval probability for the rest."""
            retrieved = retrieve(user)
            rows = retrieved.features(slice(None)).flatten(0, 1)
            if rows.shape[1] != len(self.ranker.mean):
                raise CdrecError("This data gives fusion other signals than its ranker learnt. Train it again.")
            scores = torch.cat([self.ranker(x) for x in rows.split(_ROWS_AT_ONCE[user.device.type])])
            scores = scores.view_as(retrieved.candidates)
            of_all = retrieved.of_all
            if isinstance(of_all, SparseMass):
                unreached = self.kept(domain, partial(self._unreached, domain))
                of_all = of_all.add_to_rows(unreached.repeat(len(user), 1))
            return of_all.scatter_(1, retrieved.candidates, scores - scores.amin(1, keepdim=True) + 2)

        return in_blocks(score, USERS_AT_ONCE[self.retriever.device.type])

    def _unreached(self, domain: Domain) -> Tensor:
        """Tiny scores by popularity, which order the items that a pruned retrieval leaves at 0."""
        degree = self.retriever.history[domain].item_degree
        return torch.from_numpy(_UNREACHED * degree / max(1, degree.max())).to(self.retriever.device, torch.float32)

    def explain(self, domain: Domain, history: History, user: int, items: np.ndarray) -> list[Reason]:
        return causes_of(self.retriever, self.ranker, domain, history, user, items)
