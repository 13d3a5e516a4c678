"""What is known about items beside their events, as a graph over entities: both domains' items, then categories."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.arrays import binary_matrix
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain

_MOST_LINK_RELATIONS = 4  # Amazon's; rarer ones of other data count as the last
_ROOT_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class ItemKnowledge:
    links: pd.DataFrame
    categories: dict[Domain, pd.DataFrame]
    items: dict[Domain, pd.DataFrame]

    @classmethod
    def of(cls, dataset: Dataset) -> ItemKnowledge:
        categories = {domain: dataset.categories(domain) for domain in DOMAINS}
        return cls(dataset.links, categories, dataset.items)

    @property
    def n_items(self) -> dict[Domain, int]:
        return {domain: len(table) for domain, table in self.items.items()}

    def link_relations(self) -> list[sparse.csr_array]:
        """A matrix of pooled items x pooled items for each kind of link."""
        links = self.links
        size = sum(self.n_items.values())
        head, tail = (
            links[f"{prefix}item"].to_numpy(int)
            + self.n_items["source"] * (links[f"{prefix}domain"] == "target").to_numpy()
            for prefix in ("", "related_")
        )
        names = links["relation"].value_counts().sort_index().sort_values(ascending=False, kind="stable").index
        kind = np.minimum(names.get_indexer(links["relation"]), _MOST_LINK_RELATIONS - 1)
        return [binary_matrix(head[kind == each], tail[kind == each], (size, size)) for each in np.unique(kind)]

    def memberships(self) -> sparse.csr_array:
        """Pooled items x categories. A root, which holds most of a domain, or a category of one item, joins nothing."""
        parts = []
        for domain, first in zip(DOMAINS, (0, self.n_items["source"]), strict=True):
            rows = self.categories[domain]
            sizes = rows.groupby("category")["item"].transform("size")
            parts.append(
                rows[sizes <= _ROOT_SHARE * rows["item"].nunique()].assign(
                    item=lambda rows, first=first: rows["item"] + first
                )
            )
        rows = pd.concat(parts, ignore_index=True)
        rows = rows[rows.duplicated("category", keep=False)]
        codes, names = pd.factorize(rows["category"], sort=True)
        return binary_matrix(rows["item"].to_numpy(int), codes, (sum(self.n_items.values()), len(names)))
