"""BPRMF (Rendle et al., UAI 2009): matrix factorisation with a pairwise loss."""

from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, dot_scores, node_rows, table, take
from cdrec.models.losses import bpr, l2


class BPRMF(Model):
    """Matrix factorisation: `score(u, i) = p_u . q_i`, trained with BPR and an L2 penalty.

    One table holds the users' rows, then the items of `domains` as `History.pooled` numbers them.
    """

    replayable = True

    def __init__(self, history: History, domains: tuple[Domain, ...], *, dim: int, l2: float) -> None:
        super().__init__()
        self.domains = domains
        self.n_users = history.n_users
        self.l2 = l2
        self.table = table(history.n_users + sum(history[domain].n_items for domain in domains), dim)

    def loss(self, batch: Triples) -> Tensor:
        vectors = take(self.table, node_rows(batch, self.n_users))
        return bpr(dot_scores(vectors)) + self.l2 * l2(vectors)

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return dot_scorer(self.table, self.table[self.n_users :][history.pooled_items(self.domains, domain)])
