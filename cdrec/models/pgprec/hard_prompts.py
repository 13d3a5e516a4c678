"""Choose PGPRec's hard prompts from training interactions and item links."""

from typing import Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import row_blocks
from cdrec.data.history import History, Interactions
from cdrec.models.classic.neighbours import best_per_row, nearest_items

PromptRanking = Literal["dot", "links"]
_NEIGHBOURS = 30  # about as many links as Amazon's metadata gives an item within its category
_PAIR_BUDGET = 1 << 15


def choose_hard_prompts(
    interactions: Interactions, links: sparse.csr_array, item_vectors: Tensor, count: int, ranking: PromptRanking
) -> dict[str, Tensor]:
    """Choose each user's `count` hard prompts among the items linked from the user's own.

    Gives `user` and `item` columns. "dot" ranks a candidate by its summed dot products with the user's items (the
    paper's equation 9). "links" counts the user's items that link to it, and lets equation 9 break ties.
    """
    vectors = item_vectors.cpu()
    users = []
    items = []
    for block in row_blocks(interactions.matrix @ links.sum(axis=1), _PAIR_BUDGET):
        owned = interactions.matrix[block]
        votes = owned @ links
        votes = (votes - votes * owned).tocoo()
        of_users = torch.from_numpy(owned @ vectors.numpy()).index_select(0, torch.from_numpy(votes.row))
        affinity = of_users.mul_(vectors.index_select(0, torch.from_numpy(votes.col))).sum(1).numpy()
        best = best_per_row(votes, count, *([votes.data] if ranking == "links" else []), affinity)
        users.append(votes.row[best] + block.start)
        items.append(votes.col[best])
    return _columns(users, items)


def prompts_from_source_neighbours(history: History, count: int) -> dict[str, Tensor]:
    """Hard prompts for the users without target items: those that their neighbours in the source have most.

    A neighbour counts as the cosine of the two users' source items, in which a rare item weighs more.
    """
    target = history.target
    new = np.flatnonzero((target.user_degree == 0) & (history.source.user_degree > 0) & (count > 0))
    source = history.source.matrix * history.source.item_degree.clip(1) ** -0.5
    source = sparse.csr_array(source / np.sqrt(source.power(2).sum(axis=1)).clip(1e-9)[:, None], dtype=np.float32)
    voters = np.flatnonzero(target.user_degree)
    of_items = source[voters].T.tocsr()
    chosen = target.matrix[voters]
    users = []
    items = []
    for block in row_blocks(history.source.matrix[new] @ (history.source.matrix.T @ target.user_degree)):
        votes = (source[new[block]] @ of_items @ chosen).tocoo()
        best = best_per_row(votes, count, votes.data)
        users.append(new[block][votes.row[best]])
        items.append(votes.col[best])
    return _columns(users, items)


def _columns(users: list[np.ndarray], items: list[np.ndarray]) -> dict[str, Tensor]:
    return {
        "user": torch.from_numpy(np.concatenate(users)).long(),
        "item": torch.from_numpy(np.concatenate(items)).long(),
    }


def cooccurrence_links(interactions: Interactions) -> sparse.csr_array:
    """Link each item to those that share the most training users with it."""
    return nearest_items(interactions.matrix, _NEIGHBOURS, lambda together: together.data).sign()
