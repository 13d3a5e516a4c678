"""Samplers: each draws a whole epoch of examples in array operations, then cuts it into batches."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdrec.data.arrays import place_in_group
from cdrec.data.history import DOMAINS, Domain, History, Interactions
from cdrec.data.sequences import Sequences
from cdrec.errors import CdrecError
from cdrec.models.base import SequenceBatch, Triples, UserPairs

_LENGTH_SPREAD = 1.3
Sampler = Callable[[np.random.Generator, int, torch.device], Iterable[Any]]
"""Given randomness, the batch size and the device, yields one epoch of batches for `Model.loss`.

Where it has a length, the examples of an epoch, the default batch size grows with it.
"""
# A step passes over whole tables and graphs, so an epoch is linear in the data only if its steps do not grow in number.
_LEAST_BATCH = 1024
_MOST_STEPS = 64
_MANY_SEQUENCES = 12_000
# Beyond this, batches are so large that one of the longest sequences would decide the memory. It is taken in parts.
_VERY_MANY_SEQUENCES = 96_000
_MOST_EVENTS = 2  # in a part, times those of the mean batch


def default_batch_size(sampler: Sampler | None) -> int:
    examples = len(sampler) if isinstance(sampler, Sized) else 0
    if isinstance(sampler, SequenceSampler):
        return math.ceil(sampler.least_batch * max(1, examples / _MANY_SEQUENCES))
    return max(_LEAST_BATCH, math.ceil(examples / _MOST_STEPS))


class TripleSampler:
    """A sampler of every interaction once an epoch, with uniform negatives that the user lacks."""

    def __init__(self, interactions: Interactions, negatives: int = 1) -> None:
        # A user who has every item has no negative, and so no example.
        rows = interactions.select(interactions.user_degree[interactions.user] < interactions.n_items)
        if not len(rows):
            raise CdrecError("There is nothing to learn: every user has every item of the domain.")
        self.rows = rows
        self.negatives = negatives
        self.first_row = np.cumsum(rows.user_degree) - rows.user_degree
        # For each of a user's items in rising order, how many items below it the user lacks.
        self._lacking_below = np.sort(rows.user * rows.n_items + rows.item) - place_in_group(rows.user)

    def __len__(self) -> int:
        return len(self.rows)

    def candidates(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of the rows, its item and then negatives. The n-th item a user lacks is found without rejection."""
        user = self.rows.user[rows, None]
        n_items = self.rows.n_items
        nth = rng.integers(n_items - self.rows.user_degree[user], size=(len(rows), self.negatives))
        skipped = np.searchsorted(self._lacking_below, user * n_items + nth, side="right") - self.first_row[user]
        return np.hstack([self.rows.item[rows, None], nth + skipped])

    def batches(self, rows: np.ndarray, rng: np.random.Generator, size: int, device: torch.device) -> Iterator[Triples]:
        columns = self.rows.user[rows], self.candidates(rows, rng)
        return map(Triples._make, _shuffled_batches(columns, rng, size, device))

    def __call__(self, rng: np.random.Generator, size: int, device: torch.device) -> Iterator[Triples]:
        return self.batches(np.arange(len(self.rows)), rng, size, device)


class TwoDomainSampler:
    """A sampler of a batch from each domain a step. An epoch is the target, and as many source rows."""

    def __init__(self, history: History, negatives: int = 1) -> None:
        self.source, self.target = (TripleSampler(history[domain], negatives) for domain in DOMAINS)

    def __len__(self) -> int:
        return len(self.target)

    def __call__(self, rng: np.random.Generator, size: int, device: torch.device) -> Iterator[dict[Domain, Triples]]:
        rows = np.sort(np.resize(rng.permutation(len(self.source.rows)), len(self.target.rows)))
        for source, target in zip(
            self.source.batches(rows, rng, size, device), self.target(rng, size, device), strict=True
        ):
            yield {"source": source, "target": target}


class PooledSampler:
    """A sampler of the domains mixed, numbered as in `History.pooled`, with negatives of one domain."""

    def __init__(self, history: History, domains: Sequence[Domain], negatives: int = 1) -> None:
        self.parts = [
            (TripleSampler(history[domain], negatives), history.pooled_items(domains, domain).start)
            for domain in domains
        ]

    def __len__(self) -> int:
        return sum(len(part) for part, _ in self.parts)

    def __call__(self, rng: np.random.Generator, size: int, device: torch.device) -> Iterator[Triples]:
        users = np.concatenate([part.rows.user for part, _ in self.parts])
        items = np.vstack([part.candidates(np.arange(len(part.rows)), rng) + first for part, first in self.parts])
        return map(Triples._make, _shuffled_batches((users, items), rng, size, device))


class UserPairSampler:
    """Source and target examples of one user side by side, paired without regard to their labels.

    An epoch holds every interaction: a user's shorter domain is filled up by repeating its training rows.
    """

    def __init__(self, history: History, negatives: int = 1) -> None:
        self.samplers = [TripleSampler(history[domain], negatives) for domain in DOMAINS]
        self.lengths = np.maximum(*(sampler.rows.user_degree for sampler in self.samplers))
        self.user = np.repeat(np.arange(history.n_users), self.lengths)
        self.width = 1 + negatives

    def __len__(self) -> int:
        return len(self.user)

    def __call__(self, rng: np.random.Generator, size: int, device: torch.device) -> Iterator[UserPairs]:
        items = np.zeros((len(self.user), 2, self.width), np.int64)
        share = np.zeros((len(self.user), 2, 1), np.float32)
        for side, sampler in enumerate(self.samplers):
            rows = sampler.rows
            has_rows = sampler.rows.user_degree[self.user] > 0
            user = self.user[has_rows]
            shuffled_within_user = np.argsort(rows.user << 32 | rng.integers(2**32, size=len(rows)))
            chosen = shuffled_within_user[sampler.first_row[user] + place_in_group(user) % rows.user_degree[user]]
            items[has_rows, side] = sampler.candidates(chosen, rng)
            share[has_rows, side, 0] = rows.user_degree[user] / self.lengths[user]
        places = (np.arange(self.width) + rng.integers(self.width, size=share.shape)) % self.width
        columns = self.user, np.take_along_axis(items, places, axis=2), (places == 0).astype(np.float32), share
        return map(UserPairs._make, _shuffled_batches(columns, rng, size, device))


class SequenceSampler:
    """A sampler of sequences, cut from their ends. Every event but a first is a target once an epoch."""

    def __init__(self, history: History, max_length: int, least_batch: int = 64) -> None:
        self.least_batch = least_batch
        self.sequences = sequences = Sequences.of(history)
        sequence = np.repeat(np.arange(len(sequences.length)), -(-(sequences.length - 1) // max_length))
        if not len(sequence):
            raise CdrecError("There is nothing to learn: no user has two training events.")
        later = place_in_group(sequence) * max_length
        self.user = sequences.user[sequence]
        self.end = sequences.end[sequence] - later
        self.length = np.minimum(sequences.length[sequence] - later, max_length + 1)

    def __len__(self) -> int:
        return len(self.length)

    def __call__(self, rng: np.random.Generator, size: int, device: torch.device) -> Iterator[SequenceBatch]:
        """An epoch's batches, each of sequences of about one length, so that little is padding."""
        order = np.argsort(self.length * rng.uniform(1, _LENGTH_SPREAD, len(self.length)))
        batches = np.array_split(order, -(-len(order) // size))
        mean_length = float(self.length.mean())
        for batch in (batches[index] for index in rng.permutation(len(batches))):
            usual_targets = len(batch) * (mean_length - 1)
            parts = self.length[batch].max() / (_MOST_EVENTS * mean_length) if len(self) > _VERY_MANY_SEQUENCES else 1
            for rows in np.array_split(batch, min(math.ceil(parts), len(batch))):
                items = self.sequences.padded(self.end[rows], self.length[rows])
                yield SequenceBatch(torch.from_numpy(self.user[rows]), torch.from_numpy(items), usual_targets)


class RowSampler:
    """A sampler of every row of some arrays once an epoch. A batch is a tuple of their parts."""

    def __init__(self, *columns: np.ndarray) -> None:
        self.columns = columns

    def __call__(self, rng: np.random.Generator, size: int, device: torch.device) -> Iterator[tuple[Tensor, ...]]:
        return _shuffled_batches(self.columns, rng, size, device)


def _shuffled_batches(
    columns: tuple[np.ndarray, ...], rng: np.random.Generator, size: int, device: torch.device
) -> Iterator[tuple[Tensor, ...]]:
    order = rng.permutation(len(columns[0]))
    return zip(*(torch.from_numpy(column[order]).to(device).split(size) for column in columns), strict=True)
