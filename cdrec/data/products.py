"""Products that several domains have, as one node each.

A product's node is the column of `History.pooled` of the target's item, or else of the first source's.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from cdrec.data.history import DOMAINS, Domain, History, Interactions, item_ranges


def shares_products(history: History) -> bool:
    return history.products is not None


def nodes_of(history: History, domains: tuple[Domain, ...], domain: Domain) -> np.ndarray | slice:
    """The nodes of a domain's items, among the pooled columns of `domains`."""
    if history.products is not None and domain == "source" and domains == DOMAINS:
        return history.products
    return history.pooled_items(domains, domain)


def item_nodes(history: History) -> np.ndarray:
    """The node of each of both domains' pooled items."""
    items = np.arange(history.n_items)
    return items if history.products is None else np.append(history.products, items[history.source.n_items :])


def by_product(history: History, pooled: sparse.csr_array) -> sparse.csr_array:
    """A matrix over both domains' pooled items, with each product's columns summed in its node's."""
    if history.products is None:
        return pooled
    pooled = pooled.tocsr(copy=True)
    in_source = pooled.indices < history.source.n_items
    pooled.indices[in_source] = history.products[pooled.indices[in_source]]
    joined = sparse.csr_array((pooled.data, pooled.indices, pooled.indptr), pooled.shape)
    joined.sum_duplicates()
    joined.eliminate_zeros()
    return joined


def owned_products(history: History, domains: tuple[Domain, ...]) -> sparse.csr_array:
    """The binary matrix of users x nodes, numbered as the pooled items of `domains`."""
    pooled = history.pooled(domains)
    if history.products is None or domains != DOMAINS:
        return pooled
    return by_product(history, pooled).sign()


def products_in(history: History, domains: tuple[Domain, ...]) -> np.ndarray:
    """The nodes that have events, as the columns of `owned_products`."""
    if domains != DOMAINS:
        return np.unique(history[domains[0]].item)
    source = history.source
    of_source = source.item if history.products is None else history.products[source.item]
    return np.union1d(of_source, history.target.item + source.n_items)


def joined_sources(history: History) -> list[str]:
    """The names of the sources that have some of the target's products."""
    if history.products is None:
        return []
    is_in_target = history.products >= history.source.n_items
    return [name for name, items in item_ranges(history.source_sizes).items() if is_in_target[items].any()]


def on_target_products(history: History, name: str | None = None) -> Interactions:
    """The events of one source, or of all, on the target's products, numbered as the target's items."""
    source = history.source
    item = np.full(len(source), -1) if history.products is None else history.products[source.item] - source.n_items
    items = slice(0, source.n_items) if name is None else item_ranges(history.source_sizes)[name]
    is_own = (item >= 0) & (source.item >= items.start) & (source.item < items.stop)
    return replace(source, item=item, n_items=history.target.n_items).select(is_own)


def joined(history: History) -> History:
    """The history whose target also holds the sources' events on its products, for a model with a target graph."""
    if not shares_products(history):
        return history
    both = replace(history, source=on_target_products(history)).timeline()
    n_items = history.target.n_items
    target = replace(both, item=both.item % n_items, n_items=n_items).distinct()
    return replace(history, target=target, with_repeats=None)
