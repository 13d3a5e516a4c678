"""Content: the items that are most like the user's own."""

import torch
from torch import Tensor

from cdrec.data.arrays import narrowed
from cdrec.data.history import DOMAINS, Domain, History
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.mass import as_columns
from cdrec.models.base import Model, Scorer
from cdrec.models.item_content import ItemContent


class ContentBased(Model):
    """A content-based recommender: `score(u, i) = the sum over u's items j of cos(content_j, content_i)`."""

    deterministic = True
    scores_strangers = True
    reads_new_items = True

    def __init__(self, history: History, content: ItemContent, device: torch.device) -> None:
        super().__init__()
        self.history = history
        self.device = device
        self.domains = history.next_domains
        self.terms, self.vectors = content.joint()
        self.stand_ins = content.stand_ins

    def scorer(self, domain: Domain, history: History) -> Scorer:
        owned = narrowed(self.history.input_from(history).pooled(DOMAINS))
        shown = self.stand_ins[history.pooled_items(DOMAINS, domain)]
        terms, vectors = self.kept(
            domain,
            lambda: (Adjacency(self.terms[shown], self.device, weighted=True), self.vectors[shown].to(self.device)),
        )

        def score(user: Tensor) -> Tensor:
            own = owned[user.cpu().numpy()]
            dense_part = torch.from_numpy(own @ self.vectors.numpy()).to(vectors) @ vectors.T
            return dense_part.add_(terms.sum(as_columns(own @ self.terms, self.device)).T)

        return score
