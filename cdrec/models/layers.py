"""Embedding tables, lookups and scorers: what a model is built from."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cdrec.data.arrays import place_in_group
from cdrec.data.sequences import PADDING
from cdrec.models.base import DotScorer, PairScorer, Triples
from cdrec.nn.linear import linear
from cdrec.nn.mlp import Affine, finish_mlp

# Hidden values in one block of a pairwise network: what a CPU's cache holds, or enough to fill a GPU.
PAIR_BLOCK = {"cpu": 1 << 20, "cuda": 1 << 27}


def table(rows: int, width: int) -> nn.Parameter:
    """An embedding table with Xavier's uniform initialisation."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, width)))


def beside(x: Tensor, other: Tensor) -> Tensor:
    """Move `x` to the other tensor's device. The host does not wait for the copy."""
    return x.to(other.device, non_blocking=True)


def take(vectors: Tensor, rows: Tensor) -> Tensor:
    """An embedding lookup, `vectors[rows]`, with a gradient that is faster and, on the CPU, repeats exactly."""
    if rows.dim() == 1:
        return vectors.index_select(0, beside(rows, vectors))
    return vectors.index_select(0, beside(rows, vectors).flatten()).unflatten(0, rows.shape)


def take_together(vectors: Tensor, rows: Sequence[Tensor]) -> list[Tensor]:
    """`[vectors[each] for each in rows]` in one lookup, since each lookup has a gradient of the table's size."""
    taken = take(vectors, torch.cat([part.flatten() for part in rows])).split([part.numel() for part in rows])
    return [each.unflatten(0, part.shape) for each, part in zip(taken, rows, strict=True)]


def latest_of_each(owner: np.ndarray, member: np.ndarray, n_owners: int, most: int) -> Tensor:
    """A row for each owner with its last members, the last first, and padded on the right."""
    order = np.argsort(owner, kind="stable")[::-1]
    slot = place_in_group(owner[order])
    rows = np.full((n_owners, min(most, slot.max(initial=0) + 1)), PADDING)
    kept = order[slot < most]
    rows[owner[kept], slot[slot < most]] = member[kept]
    return torch.from_numpy(rows)


def node_rows(batch: Triples, first_item: int) -> Tensor:
    """Each example's rows in a node table: user, positive, negatives."""
    return torch.cat([batch.user[:, None], batch.items + first_item], dim=1)


def dot_scores(vectors: Tensor) -> Tensor:
    """Scores of each example's items, from vectors laid out as `node_rows`."""
    user, items = vectors.split([1, vectors.shape[1] - 1], dim=1)
    return (user * items).sum(-1)


def in_blocks(of_users: Callable[[Tensor], Tensor], size: int) -> Callable[[Tensor], Tensor]:
    """The function, given at most `size` users at once."""
    return lambda user: of_users(user) if len(user) <= size else torch.cat(list(map(of_users, user.split(size))))


def dot_scorer(users: Tensor | Callable[[Tensor], Tensor], items: Tensor, biases: Tensor | None = None) -> DotScorer:
    """The scorer `users[u] . items[i] + biases[i]`.

    `users` is a table, or a function that gives the vectors of some users.
    """
    vectors = partial(take, users) if isinstance(users, Tensor) else users

    def score(user: Tensor, item: Tensor | slice) -> Tensor:
        return linear(vectors(user), items[item], None if biases is None else biases[item])

    return DotScorer(score, vectors, items, biases)


def mlp_scorer(user_part: Tensor, item_part: Tensor, layers: Sequence[Affine]) -> PairScorer:
    """The scorer `layers(relu(user_part[u] + item_part[i]))` of a ReLU network, computed in blocks of pairs."""
    pairs = max(1, PAIR_BLOCK[item_part.device.type] // item_part.shape[1])

    def score(user: Tensor, item: Tensor | slice) -> Tensor:
        chosen = item_part[item]
        scores = chosen.new_empty(len(user), len(chosen))
        users_at_once = max(1, pairs // len(chosen))
        for items, columns in zip(chosen.split(pairs), scores.split(pairs, dim=1), strict=True):
            for users, out in zip(user_part[user].split(users_at_once), columns.split(users_at_once), strict=True):
                out.copy_(finish_mlp(users[:, None] + items, layers))
        return scores

    return PairScorer(score)
