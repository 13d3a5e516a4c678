"""Decide what joins each source to the target: shared users, shared products, or both."""

import logging

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.history import Domain
from cdrec.data.manifest import IdSpace
from cdrec.data.protocols.base import protocol_of
from cdrec.data.readers.ids import positions
from cdrec.data.rows import Rows
from cdrec.data.twins import Overlap
from cdrec.errors import CdrecError

logger = logging.getLogger(__name__)

FEWEST_SHARED = 5  # users, or products
# Below this share of the target's rows, products in common are a few cross-listings, unless they outnumber the
# shared users.
_LEAST_JOINED = 0.1
_FEW_USERS = 0.1  # of the target's
_SPARSE_NUMBERS = 20  # numbers to an id, above which ids are codes and no mere count
_MOST_BASKET = 50
_MOST_BASKETS = 20_000
_LEAST_AGREEING_PAIRS = 20


def require_source(rows: Rows) -> None:
    """Refuse the options that need a source, if there is none."""
    settings = rows.settings
    needs = {
        f"--split {settings.split}": protocol_of(settings).needs_source,
        "--users shared": settings.users == "shared",
        "--split-source": settings.split_source,
    }
    if not rows.sources and any(needs.values()):
        raise CdrecError(f"{max(needs, key=needs.__getitem__)} needs a source, and none was given.")


def match_products(rows: Rows) -> None:
    """Decide for each source whether its ids are the target's, and whether models join the two by them."""
    chosen = rows.settings.item_ids
    for name, source in rows.sources.items():
        own = rows.with_one_source(name)
        source.item_ids = "shared" if source.is_kind else _id_space(own) if chosen == "auto" else chosen
        is_common = _in_source(own)
        is_major = is_common[own.column("target", "item")].mean() >= _LEAST_JOINED
        is_major |= is_common.sum() > own.is_shared_user().sum()
        is_stated = source.is_kind or chosen == "shared"
        source.joined = source.item_ids == "shared" and bool(is_common.any() and (is_major or is_stated))


def require_connection(rows: Rows, when: str) -> None:
    """Refuse a source that shares neither users nor products with the target. One that nobody named is left out.

    Content connects any two domains. `require_content` checks later that there is some.
    """
    for name, source in list(rows.sources.items()):
        own = rows.with_one_source(name)
        users = int(own.is_shared_user().sum())
        items = int(_in_source(own).sum())
        if source.is_kind or max(users, items * source.joined) >= FEWEST_SHARED:
            continue
        if rows.has_content and not source.is_implied and len(own.frames["source"]):
            source.needs_content = True
            continue
        if source.is_implied:
            if (doomed := rows.is_from(name)).any():
                logger.warning(f"{name!r} shares too few users and products with the target, and is left out.")
                rows.remove("rows of unrelated domains", {"source": doomed}, may_empty=True)
            continue
        if own.frames["source"].empty:
            raise CdrecError(f"No rows of the source {name!r} are left {when}.")
        raise _unconnected(own, when)


def require_content(rows: Rows, is_described: dict[Domain, np.ndarray]) -> None:
    """Refuse a source that only content could connect with the target, unless most items of both have some."""
    for name, source in rows.sources.items():
        if source.needs_content:
            if min(is_described["source"][rows.source_items[name]].mean(), is_described["target"].mean()) < 0.5:
                raise _unconnected(rows.with_one_source(name), "after filtering")
            logger.warning(f"{name!r} shares next to no users or products with the target, so only content joins them.")


def _unconnected(own: Rows, when: str) -> CdrecError:
    (name,) = own.sources
    items = int(_in_source(own).sum())
    of_source, of_target = (own.user_ids[frame["user"].iloc[0]] for frame in own.frames.values())
    return CdrecError(
        f"The source {name!r} and the target have {own.is_shared_user().sum() or 'no'} shared users {when}; at least "
        f"{FEWEST_SHARED} shared users or products are needed, or --meta for the items of both. A source user looks "
        f"like {of_source!r}, and a target user like {of_target!r}."
        + f" {items:,} item ids are in both: if they are the same products, give --item-ids shared."
        * (items >= FEWEST_SHARED)
    )


def _in_source(rows: Rows) -> np.ndarray:
    """Which of the target's items have an id that the source has too."""
    return positions(rows.item_ids["target"], rows.item_ids["source"]) >= 0


def _has_few_shared_users(rows: Rows) -> bool:
    return rows.is_shared_user().sum() < max(FEWEST_SHARED, _FEW_USERS * np.count_nonzero(rows.user_degree("target")))


def _id_space(rows: Rows) -> IdSpace:
    """Whether an id means one product in both domains. Two files that each count their items merely collide."""
    source, target = rows.matrix("source"), rows.matrix("target")
    overlap = Overlap.of(source, target, rows.item_ids["source"], rows.item_ids["target"])
    source_items, target_items = overlap.colliding()
    if overlap.id_space() == "shared":
        return "shared"
    if len(target_items) < FEWEST_SHARED:
        return "separate"
    common = rows.item_ids["target"][target_items]
    has_letters = not common.str.isdecimal().all()
    # Only shared users could show that ids such as SKU-12 merely collide.
    if _are_codes(common, rows) or (has_letters and _has_few_shared_users(rows)):
        return "shared"
    return "shared" if _baskets_agree(source[:, source_items], target[:, target_items]) else "separate"


def _are_codes(common: pd.Index, rows: Rows) -> bool:
    """Whether the ids in common are too many, among too many possible ones, to be a coincidence."""
    for ids in rows.item_ids.values():
        if ids.str.replace(r"\d+", "", regex=True).nunique() > len(ids) / 2:  # names, or hashes
            continue
        numbers = pd.to_numeric(ids.str.extract(r"(\d{1,18})\D*$", expand=False))
        if not np.subtract(*np.nanquantile(numbers, [0.75, 0.25])) > _SPARSE_NUMBERS * len(ids) / 2:
            return False
    return len(common) > 4 / _SPARSE_NUMBERS * min(map(len, rows.item_ids.values()))


def _baskets_agree(source: sparse.csr_array, target: sparse.csr_array) -> bool:
    """Whether the same pairs of ids are chosen together in both domains. Columns are in the ids' natural order.

    Ids that are handed out in order of first appearance agree too, but then as much with their neighbours.
    """

    def pairs(owned: sparse.csr_array) -> sparse.csr_array:
        sizes = np.diff(owned.indptr)
        baskets = owned[np.flatnonzero((sizes > 1) & (sizes <= _MOST_BASKET))[:_MOST_BASKETS]]
        return sparse.triu(baskets.T @ baskets, 1, format="csr").sign()

    ours, theirs = pairs(target), pairs(source)
    by_neighbours = max((ours[1:, 1:] * theirs[:-1, :-1]).nnz, (ours[:-1, :-1] * theirs[1:, 1:]).nnz)
    of_ours, of_theirs = ((each + each.T).sum(0) for each in (ours, theirs))
    by_popularity = (of_ours @ of_theirs) ** 2 / max(1, 2 * of_ours.sum() * of_theirs.sum())
    return (ours * theirs).nnz > max(_LEAST_AGREEING_PAIRS, 2 * by_neighbours, 2 * by_popularity)
