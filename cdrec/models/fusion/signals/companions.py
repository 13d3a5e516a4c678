"""The signal of repeated co-occurrence of items."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import row_blocks
from cdrec.data.history import DOMAINS, Domain, History, other_than
from cdrec.data.queries import Queries
from cdrec.graph.mass import Edges
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext
from cdrec.nn.sparse import packed, unpacked

_MOST_PAIRED_ITEMS = 300  # a longer history says little about any pair, and costs its square


class Companions(Signal):
    """Co-occurrence counts of the candidate with the user's items of one domain, for pairs seen more than once."""

    reason = "often chosen together"

    @classmethod
    def fit(cls, history: History, device: torch.device) -> dict[str, Tensor]:
        fitted: dict[str, Tensor] = {}
        for domain in history.next_domains:
            for of in _voting_domains(history, domain):
                fitted |= packed(_repeated_pairs(history, of, domain), f"companions.{of}.{domain}.")
        return fitted

    @classmethod
    def instances(cls, context: SignalContext) -> list[Signal]:
        return [cls(context, of) for of in _voting_domains(context.history, context.domain)]

    def __init__(self, context: SignalContext, of: Domain) -> None:
        self.columns = context.history.pooled_items(DOMAINS, of)
        self.pairs = Edges(
            unpacked(context.fitted, f"companions.{of}.{context.domain}."), context.device, context.pruned
        )

    def __call__(self, queries: Queries) -> Evidence:
        votes = self.pairs.first_step(queries.weights()[:, self.columns])
        return Evidence([], lambda candidates: [votes.at(candidates).mul_(3).log1p_()])


def _voting_domains(history: History, domain: Domain) -> list[Domain]:
    return [of for of in (domain, other_than(domain)) if len(history[of])]


def _repeated_pairs(history: History, of: Domain, domain: Domain) -> sparse.csr_array:
    """Item-item weights `n (n - 1) / sqrt(users of the first item)`, for two items with `n` users in common."""
    is_modest = np.maximum(history[of].user_degree, history[domain].user_degree) <= _MOST_PAIRED_ITEMS
    by_item = history[of].matrix[is_modest].T.tocsr()
    owned = history[domain].matrix[is_modest]
    blocks = []
    for rows in row_blocks(by_item @ np.diff(owned.indptr).astype(np.int64)):
        together = by_item[rows] @ owned
        together.data *= together.data - 1
        together.eliminate_zeros()
        blocks.append(together)
    return (sparse.vstack(blocks) * history[of].item_degree.clip(1)[:, None] ** -0.5).tocsr()
