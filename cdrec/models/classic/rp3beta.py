"""RP3beta (Paudel et al., TiiS 2016), with the pruning of Ferrari Dacrema et al. (RecSys 2019)."""

import numpy as np
from scipy import sparse

from cdrec.data.history import Domain, History
from cdrec.data.products import owned_products
from cdrec.models.classic.neighbours import best_per_row, nearest_items, tie_breaker


def walk_similarity(
    history: History, domains: tuple[Domain, ...], *, alpha: float, beta: float, neighbours: int, scale_rows: bool
) -> sparse.csr_array:
    """The weights `w_ji` from a user's item `j` to a candidate `i`, as candidates x items, for `ItemKNN`.

        w_ji = n_i^-beta * the sum over the users u of both of (n_j n_u)^-alpha

    Each `j` keeps its largest weights, which are then perhaps scaled to sum to 1. Then each `i` keeps its largest.
    """
    owned = owned_products(history, domains)
    of_users, of_items = (owned.sum(axis=axis).clip(1) for axis in (1, 0))

    def weights(together: sparse.coo_array) -> np.ndarray:
        return together.data * of_items[together.row] ** -alpha * of_items[together.col] ** -beta

    from_items = nearest_items(owned, neighbours, weights, pooled=len(domains) > 1, user_weights=of_users**-alpha)
    if scale_rows:
        from_items = from_items / from_items.sum(axis=1).clip(1e-30)[:, None]
    entries = from_items.T.tocoo()
    kept = best_per_row(entries, neighbours, entries.data, tie_breaker(entries))
    return sparse.csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), entries.shape, np.float32)
