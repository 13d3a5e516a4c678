"""The steps that remove rows, in the order `prepare` runs them."""

from typing import Any

import numpy as np
import pandas as pd

from cdrec.data.crosslisting import STRICT, Overlap, repeated
from cdrec.data.dataset import Split
from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.rows import Rows
from cdrec.data.settings import PrepareSettings
from cdrec.errors import CdrecError

FEWEST_SHARED_USERS = 5
_KEPT_FIRST = np.array([{Split.TEST: 0, Split.VALID: 1, Split.TRAIN: 2}.get(split, 3) for split in Split])


def require_shared_users(rows: Rows, when: str) -> None:
    if (shared := int(rows.is_shared_user().sum())) < FEWEST_SHARED_USERS:
        source, target = (rows.user_ids[rows.column(domain, "user")[0]] for domain in DOMAINS)
        raise CdrecError(
            f"The domains have {shared or 'no'} shared users {when}; at least {FEWEST_SHARED_USERS} are needed. "
            f"A source user looks like {source!r}, and a target user like {target!r}."
        )


def remove_cross_listed(rows: Rows, settings: PrepareSettings) -> dict[str, Any]:
    """Remove source rows that repeat a target row, and say what was found."""
    target = rows.matrix("target")
    overlap = Overlap.of(rows.matrix("source"), target, rows.item_ids["source"], rows.item_ids["target"])
    id_space = overlap.id_space() if settings.item_ids == "auto" else settings.item_ids
    same_product = overlap.same_id() if id_space == "shared" else overlap.twins(STRICT)
    if settings.item_ids == "auto" and id_space == "shared" and not overlap.has_asins:
        # When most twins have different ids, the few ids that agree are the exception.
        twins = overlap.twins(STRICT)
        same_product = same_product + twins if 2 * (twins * same_product).nnz < twins.nnz else same_product
    repeats = repeated(rows.column("source", "user"), rows.column("source", "item"), target, same_product.T.tocsr())
    if not settings.keep_cross_listed:
        rows.remove("rows of cross-listed items", {"source": repeats})
    return {"item_ids": id_space, "items": len(np.unique(same_product.indices)), "rows": int(repeats.sum())}


def remove_low_ratings(rows: Rows, least: float) -> None:
    rows.remove(f"ratings below {least:g}", {domain: ~(rows.column(domain, "rating") >= least) for domain in DOMAINS})


def remove_duplicates(rows: Rows) -> None:
    """Of a repeated user-item pair keep a held-out row, or else the earliest."""
    doomed = {}
    for domain in DOMAINS:
        pairs = rows.column(domain, "user").astype(np.int64) << 32 | rows.column(domain, "item")
        doomed[domain] = _all_but_first(pairs, rows.frames[domain], ["time", "text"])
    rows.remove("duplicates", doomed)


def mark_reviews(rows: Rows) -> None:
    """Replace `text` by `review`: a key that the copies of one review share, or 0 where copies cannot be told."""
    users = hash_ids(rows.user_ids, rows.seed)
    for frame in rows.frames.values():
        frame["review"] = np.uint64(0)
        if "text" in frame:
            text, time = frame.pop("text").to_numpy(), frame["time"].fillna(0).to_numpy()
            # A text that fills a file is a placeholder, as in anonymised data. A majority is also the median.
            placeholder = text == np.partition(text, len(text) // 2)[len(text) // 2]
            # Amazon copies its few reviews without text too. Where they are common, they are plain purchases.
            empty = text == 0
            telling = ~((placeholder & (placeholder.mean() > 0.9)) | (empty & (empty.mean() > 0.05)))
            frame["review"] = mix(users[frame["user"]], time.view(np.uint64), text) * telling


def remove_review_copies(rows: Rows, across_domains: bool) -> None:
    """Keep one row of each review that a file repeats across a product's variants.

    The lowest item number is kept, so all reviews of one product go to the same variant.
    """
    reviews = {domain: rows.column(domain, "review") for domain in DOMAINS}
    if not any(keys.any() for keys in reviews.values()):
        return
    doomed: dict[Domain, np.ndarray] = {
        domain: _all_but_first(keys, rows.frames[domain], ["item"], keys != 0) for domain, keys in reviews.items()
    }
    if across_domains:
        doomed["source"] |= (reviews["source"] != 0) & pd.Series(reviews["source"]).isin(reviews["target"]).to_numpy()
    rows.remove("copies of one review", doomed)


def _all_but_first(
    keys: np.ndarray, frame: pd.DataFrame, preference: list[str], among: np.ndarray | bool = True
) -> np.ndarray:
    """Within each set of rows with one key, all but the held-out row or else the lowest by `preference`."""
    ordered = np.sort(keys)
    repeats = np.flatnonzero(pd.Series(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]]).to_numpy() & among)
    merits = [frame[name].to_numpy()[repeats] for name in reversed(preference) if name in frame]
    repeats = repeats[np.lexsort((*merits, _KEPT_FIRST[frame["split"].to_numpy()[repeats]], keys[repeats]))]
    doomed = np.zeros(len(keys), bool)
    doomed[repeats[1:]] = keys[repeats[1:]] == keys[repeats[:-1]]
    return doomed


def remove_sparse(rows: Rows, settings: PrepareSettings) -> None:
    """Rare items, then light users, then users of one domain only; for a core, again until nothing changes."""
    while True:
        removed = 0
        for name, least in (("item", settings.min_item), ("user", settings.min_user)):
            if least > 1:
                numbers = {domain: rows.column(domain, name) for domain in DOMAINS}
                doomed = {domain: np.bincount(column)[column] < least for domain, column in numbers.items()}
                removed += rows.remove(f"{name}s with fewer than {least} rows", doomed)
        if settings.users == "shared":
            shared = rows.is_shared_user()
            removed += rows.remove(
                "users of one domain only", {domain: ~shared[rows.column(domain, "user")] for domain in DOMAINS}
            )
        if not (settings.core and removed):
            return
