"""Items' content as numbers, which a run stores: views to compare items in, and each item's nearest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.content.tfidf import tfidf_views
from cdrec.data.history import DOMAINS, Domain
from cdrec.nn.sparse import packed, unpacked

_TOPICS = 96
_MOST_COORDINATES = 128
_FITTED_ITEMS = 50_000  # from which topics and principal components are taken


@dataclass(frozen=True, eq=False)
class ItemContent:
    """The content of both domains' items, numbered as in `History.pooled`. Rows have a length of 1, or 0 if empty."""

    terms: dict[str, sparse.csr_array]  # items x terms, for each view
    vectors: Tensor  # the dataset's own, centred; they may have no columns
    topics: Tensor  # a dense summary of all views
    stand_ins: np.ndarray  # the item whose content each has as a candidate
    nearest: dict[Domain, sparse.csr_array] = field(default_factory=dict)  # all items x that domain's, if computed

    @classmethod
    def encode(cls, items: Mapping[Domain, pd.DataFrame], rng: np.random.Generator) -> ItemContent | None:
        """Encode the items, or return None if the target's have no content.

        Metadata is often collected late, and so covers the items that went on to sell. An item without any therefore
        gets a random one's as a candidate, which leaves a model no way to tell the two kinds apart.
        """
        table = pd.concat([items[domain] for domain in DOMAINS], ignore_index=True)
        terms = dict(tfidf_views(table))
        vectors = _centred(table.get("vector", pd.Series(None, table.index)), rng)
        has_content = np.any([vectors.any(1), *(np.diff(each.indptr) > 0 for each in terms.values())], axis=0)
        n_source = len(items["source"])
        if not has_content[n_source:].any():
            return None
        stand_ins = np.arange(len(table))
        for own in np.split(np.arange(len(table)), [n_source]):
            if len(described := own[has_content[own]]):
                stand_ins[own[~has_content[own]]] = rng.choice(described, len(own) - len(described))
        parts = [_leading(sparse.hstack(list(terms.values()), format="csr"), _TOPICS, rng)] if terms else []
        topics = F.normalize(
            torch.from_numpy(np.hstack([*parts, vectors[:, :_TOPICS] * len(terms) ** 0.5 if terms else vectors]))
        )
        return cls(terms, torch.from_numpy(vectors), topics, stand_ins)

    def tensors(self) -> dict[str, Tensor]:
        stored = {"vectors": self.vectors, "topics": self.topics, "stand_ins": torch.from_numpy(self.stand_ins)}
        for group, matrices in (("terms", self.terms), ("nearest", self.nearest)):
            for name, matrix in matrices.items():
                stored |= packed(matrix, f"{group}.{name}.")
        return stored

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor]) -> ItemContent:
        def matrices(group: str) -> dict[Any, sparse.csr_array]:
            names = sorted({name.split(".")[1] for name in tensors if name.startswith(f"{group}.")})
            return {name: unpacked(tensors, f"{group}.{name}.") for name in names}

        return cls(
            matrices("terms"), tensors["vectors"], tensors["topics"], tensors["stand_ins"].numpy(), matrices("nearest")
        )

    def with_views_of(self, other: ItemContent) -> ItemContent:
        """The content without the kinds that `other` lacks, and that a model of that has not learnt to read."""
        terms = {name: matrix for name, matrix in self.terms.items() if name in other.terms}
        return replace(self, terms=terms, vectors=self.vectors if other.vectors.shape[1] else self.vectors[:, :0])

    def joint(self) -> tuple[sparse.csr_array, Tensor]:
        """All views as one vector of length 1, in a sparse and a dense part."""
        empty = sparse.csr_array((len(self.vectors), 0), dtype=np.float32)
        terms = sparse.hstack([empty, *self.terms.values()], format="csr")
        length = np.sqrt(terms.power(2).sum(axis=1) + self.vectors.square().sum(1).numpy()).clip(1e-6)[:, None]
        return sparse.csr_array(terms / length, dtype=np.float32), self.vectors / torch.from_numpy(length).float()


def _centred(vectors: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """The vectors' principal components, with rows of length 1."""
    if not len(given := vectors.dropna()):
        return np.zeros((len(vectors), 0), np.float32)
    values = np.stack(given.tolist())
    values = _leading(values - values.mean(0), _MOST_COORDINATES, rng)
    centred = np.zeros((len(vectors), values.shape[1]), np.float32)
    centred[given.index] = values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12)
    return centred


def _leading(rows: sparse.csr_array | np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The rows' coordinates on their leading singular vectors."""
    from sklearn.utils.extmath import randomized_svd

    sample = rows[rng.permutation(rows.shape[0])[:_FITTED_ITEMS]]
    basis = randomized_svd(sample, min(count, *sample.shape), n_iter=3, random_state=int(rng.integers(2**31)))[2]
    return (rows @ basis.T).astype(np.float32)
