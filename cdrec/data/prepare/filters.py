"""The steps of `prepare` that remove rows."""

from itertools import product

import numpy as np
import pandas as pd

from cdrec.data.hashing import hash_ids, mix
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import CrossListing
from cdrec.data.prepare.copies import Copies, find_copies
from cdrec.data.prepare.variants import products_of
from cdrec.data.rows import Rows
from cdrec.data.split import SPLIT_NAMES, Split
from cdrec.errors import CdrecError

_LATEST_SHARE = 0.1
# Unrelated items resemble twins in a few rows of any data, and so few could not flatter a result.
_FEWEST_DOUBTS = 20
_MOST_DOUBT = 0.01
_PAIRS_SHOWN = 5
_KEPT_FIRST = np.array([{Split.TEST: 0, Split.VALID: 1, Split.TRAIN: 2}.get(split, 3) for split in Split])


def remove_cross_listed(rows: Rows) -> None:
    """Remove source rows that are copies of target rows, and record what was found."""
    settings = rows.settings
    is_shared = rows.sources and all(source.item_ids == "shared" for source in rows.sources.values())
    found = rows.cross_listing = CrossListing(
        item_ids="shared" if is_shared else "separate", items=0, rows=0, doubtful_rows=0, mixed_evidence=False
    )
    doomed = np.zeros(len(rows.frames["source"]), bool)
    for name in rows.sources:
        own = rows.with_one_source(name)
        copies = find_copies(own)
        matches = copies.matches
        chosen = matches if settings.remove_cross_listed else matches[matches["proven"]]
        doomed[np.flatnonzero(rows.is_from(name))[chosen["row"]]] = True
        doubtful = matches["row"][matches["doubtful"] & ~matches["row"].isin(chosen["row"])].nunique()
        shared_rows = own.user_degree("target")[own.is_shared_user()].sum()
        is_mixed = bool(doubtful >= max(_FEWEST_DOUBTS, _MOST_DOUBT * shared_rows))
        if is_mixed and not settings.keep_cross_listed:
            raise _mixed_evidence(own, copies, doubtful)
        found["items"] += max(copies.n_items, chosen["target"].nunique())
        found["doubtful_rows"] += doubtful
        found["mixed_evidence"] |= is_mixed
    found["rows"] = int(doomed.sum())
    if rows.sources and not settings.keep_cross_listed:
        are_kinds = all(source.is_kind for source in rows.sources.values())
        rows.remove("rows of cross-listed items", {"source": doomed}, may_empty=are_kinds)


def _mixed_evidence(rows: Rows, copies: Copies, doubtful: int) -> CdrecError:
    (name,) = rows.sources
    error = CdrecError(
        f"Cannot tell whether {doubtful:,} source rows of {name!r} are copies of target rows, which would give away "
        "test answers, or events of their own. These items have mostly the same users, or the same users on the same "
        "days:"
    )
    for pair in copies.doubtful_pairs.nlargest(_PAIRS_SHOWN, "both").to_dict("records"):
        source, target = (f"{rows.item_ids[each][pair[each]]!r} ({pair[f'in_{each}']:,} users)" for each in DOMAINS)
        error.add_note(f"source {source} and target {target}: {pair['both']:,} in common")
    error.add_note("If each pair is one event listed twice, give --remove-cross-listed.")
    error.add_note("If it is two, such as a phone and its case, or a view and a purchase, give --keep-cross-listed.")
    return error


def remove_low_ratings(rows: Rows) -> None:
    if (least := rows.settings.min_rating) is None:
        return
    rows.remove(f"ratings below {least:g}", {domain: ~(rows.column(domain, "rating") >= least) for domain in DOMAINS})


def count_repeats(rows: Rows) -> None:
    """Record how many of the target's events repeat an earlier one. Rows of one time are one event."""
    events = rows.frames["target"][["user", "item", "time"]]
    is_repeated = pd.Index(_pairs(rows, "target")).duplicated(keep=False)
    again = events[is_repeated].sort_values("time", kind="stable")
    again = again[~again.duplicated() | again["time"].isna()]
    repeats = again["time"][again.duplicated(["user", "item"])].to_numpy()
    times = np.append(events["time"][~is_repeated], again["time"])
    start = np.quantile(times, 1 - _LATEST_SHARE)  # NaN without times, and then no row is before it
    rows.repeats = {
        "of_all": len(repeats) / len(times),
        "of_latest": float((~(repeats < start)).sum() / (~(times < start)).sum()),
    }


def remove_duplicates(rows: Rows) -> None:
    """Of a repeated user-item pair keep a held-out row, or else the earliest. Kept repeats need times of their own."""
    doomed = {}
    for domain, frame in rows.frames.items():
        if rows.settings.repeats == "keep":
            time = rows.column(domain, "time")
            doomed[domain] = _all_but_first(
                mix(mix(_pairs(rows, domain)), time.view(np.uint64)), frame, ["text"], ~np.isnan(time)
            )
        else:
            doomed[domain] = _all_but_first(_pairs(rows, domain), frame, ["time", "text"])
    rows.remove("duplicates", doomed)


def _pairs(rows: Rows, domain: Domain) -> np.ndarray:
    return rows.column(domain, "user").astype(np.int64) << 32 | rows.column(domain, "item")


def mark_reviews(rows: Rows) -> None:
    """Replace `text` by `review`: a key that the copies of one review share, or 0 where copies cannot be told."""
    users = hash_ids(rows.user_ids, rows.seed)
    n_source = len(rows.item_ids["source"])
    parts = {}
    for domain, frame in rows.frames.items():
        frame["review"] = np.uint64(0)
        if "text" in frame and len(frame):
            text = frame.pop("text").to_numpy()
            time = frame["time"].fillna(0).to_numpy()
            # A text that fills a file is a placeholder, as in anonymised data. A majority is also the median.
            placeholder = text == np.partition(text, len(text) // 2)[len(text) // 2]
            # Amazon copies its few reviews without text too. Where they are common, they are plain purchases.
            empty = text == 0
            telling = ~((placeholder & (placeholder.mean() > 0.9)) | (empty & (empty.mean() > 0.05)))
            item = frame["item"].to_numpy() + n_source * (domain == "target")
            review = mix(users[frame["user"]], time.view(np.uint64), text)
            parts[domain] = telling, item[telling], review[telling], text[telling]
    if not parts:
        return
    _, items, reviews, texts = map(np.concatenate, zip(*parts.values(), strict=True))
    product = products_of(items, reviews, texts, n_source + len(rows.item_ids["target"]))
    for domain, (telling, item, review, _) in parts.items():
        rows.frames[domain].loc[telling, "review"] = mix(review, product[item])


def remove_review_copies(rows: Rows) -> None:
    """Keep one row of each review that a file repeats across a product's variants.

    The lowest item number is kept, so all reviews of one product go to the same variant.
    """
    reviews = {domain: rows.column(domain, "review") for domain in DOMAINS}
    if rows.settings.keep_review_copies or not any(keys.any() for keys in reviews.values()):
        return
    doomed: dict[Domain, np.ndarray] = {
        domain: _all_but_first(keys, rows.frames[domain], ["item"], keys != 0) for domain, keys in reviews.items()
    }
    if not rows.settings.keep_cross_listed:
        doomed["source"] |= (reviews["source"] != 0) & pd.Series(reviews["source"]).isin(reviews["target"]).to_numpy()
    rows.remove("copies of one review", doomed)


def _all_but_first(
    keys: np.ndarray, frame: pd.DataFrame, preference: list[str], among: np.ndarray | bool = True
) -> np.ndarray:
    """Mark all rows of each key but one: the held-out row, or else the lowest by `preference`."""
    ordered = np.sort(keys)
    repeats = np.flatnonzero(pd.Series(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]]).to_numpy() & among)
    merits = [frame[name].to_numpy()[repeats] for name in reversed(preference) if name in frame]
    repeats = repeats[np.lexsort((*merits, _KEPT_FIRST[frame["split"].to_numpy()[repeats]], keys[repeats]))]
    doomed = np.zeros(len(keys), bool)
    doomed[repeats[1:]] = keys[repeats[1:]] == keys[repeats[:-1]]
    return doomed


def remove_sparse(rows: Rows) -> None:
    """Remove rare items, light users, then users of one domain; for a core, until nothing changes."""
    settings = rows.settings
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


def require_given_cases(rows: Rows) -> None:
    for domain, split in product(DOMAINS, (Split.VALID, Split.TEST)):
        for file in rows.files:
            if file["role"] == f"{domain}_{SPLIT_NAMES[split]}" and split not in rows.column(domain, "split"):
                raise CdrecError(
                    f"The filters removed every row of {file['file'] or f'the {SPLIT_NAMES[split]} frame'}."
                )
