"""Fusion's sequence model."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.graph.adjacency import Adjacency
from cdrec.models.base import Scorer, SequenceBatch
from cdrec.models.item_content import ItemContent
from cdrec.models.sequence import Prefixes, Shape, embed
from cdrec.models.sequential.sasrec import SASRec
from cdrec.nn.mlp import Dense
from cdrec.nn.softmax import Output

_TERM_WEIGHT = 0.5
_SHARPNESS = 12


class ContentSASRec(SASRec):
    """SASRec whose item vectors also hold the items' content, and whose scores are cosines.

        e_i = table_i + W topics_i + sum over i's terms t of tfidf_it table_t / 2
        score(i) = 12 cos(e_i, Attention(e_1 ... e_t))

    An item without rows lacks the first term.
    """

    def __init__(self, history: History, shape: Shape, content: ItemContent, device: torch.device) -> None:
        super().__init__(history, shape, blocks=1, heads=1)
        has_rows = torch.cat([torch.from_numpy(history[domain].item_degree > 0) for domain in DOMAINS])
        topics = content.topics[content.stand_ins]
        terms = content.joint()[0][content.stand_ins]
        self.has_rows = has_rows[:, None].to(device, torch.float32)
        self.topics = (topics - topics.mean(0)).to(device)
        self.terms = Adjacency(terms * _TERM_WEIGHT, device, weighted=True)
        self.of_topics = Dense(topics.shape[1], shape.dim, bias=False)
        self.table_of_terms = nn.Parameter(torch.randn(terms.shape[1], shape.dim) * 0.02)

    def _compose(self) -> Tensor:
        """The item vectors, which the input and the output share."""
        return (self.of_topics(self.topics) + self.terms.sum(self.table_of_terms)).addcmul(self.table, self.has_rows)

    def loss(self, batch: SequenceBatch) -> Tensor:
        self._vectors = self._compose()
        return super().loss(batch)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        self._vectors = self.kept("vectors", self._compose)
        return super().scorer(domain, history)

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        return F.normalize(at.of(self.encoder(embed(self._vectors, items)))) * _SHARPNESS

    def outputs(self) -> list[Output]:
        return self.kept("outputs", lambda: self.tied(F.normalize(self._vectors)))
