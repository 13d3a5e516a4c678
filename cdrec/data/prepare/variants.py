"""Find the variants of one product, under each of which Amazon's 2018 files repeat the product's reviews.

One text on two products proves nothing: people write "Five Stars" on all that they rate that day, or paste a paragraph.
A variant shows itself by sharing most of its reviews.
"""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from cdrec.data.arrays import binary_matrix
from cdrec.data.hashing import mix
from cdrec.data.readers.values import is_short_text

_LEAST_STOCK_REVIEWS = 4
_LEAST_STOCK_SHARE = 0.8


def products_of(item: np.ndarray, review: np.ndarray, text: np.ndarray, n_items: int) -> np.ndarray:
    """For each item, a number that its variants share. A row's `review` is a key of its user, time and `text`."""
    size = np.bincount(item, minlength=n_items)
    is_repeated = pd.Series(review).duplicated(keep=False).to_numpy()
    repeats = pd.DataFrame({"item": item[is_repeated], "review": review[is_repeated], "text": text[is_repeated]})
    # A stock text is short, or was written more than once.
    is_stock = repeats.groupby("text")["review"].transform("nunique") > 1
    is_stock |= repeats["text"].isin(text[~is_repeated]) | is_short_text(repeats["text"].to_numpy())
    repeats["is_original"] = ~is_stock
    # Linking each row to the largest item of its review, and not to all, keeps the work linear.
    repeats = repeats.iloc[np.lexsort((repeats["item"], -size[repeats["item"]]))]
    repeats["parent"] = repeats.groupby("review")["item"].transform("first")
    children = repeats[repeats["item"] != repeats["parent"]]
    links = pd.concat([_to_main_parent(repeats, children, size), _of_mere_copies(repeats, children, size)])
    graph = binary_matrix(links["item"].to_numpy(), links["parent"].to_numpy(), (n_items, n_items))
    return connected_components(graph, directed=False)[1]


def _to_main_parent(repeats: pd.DataFrame, children: pd.DataFrame, size: np.ndarray) -> pd.DataFrame:
    """Items most of whose reviews one other item has too. Stock texts alone must be many, and nearly all."""
    votes = children.groupby(["item", "parent"])["is_original"].agg(["sum", "size"]).reset_index()
    main = votes.sort_values(["sum", "size"], kind="stable").drop_duplicates("item", keep="last")
    rows = repeats.drop(columns="parent").merge(main[["item", "parent"]])
    rows = rows[np.isin(mix(rows["parent"], rows["review"]), mix(repeats["item"], repeats["review"]))]
    links = rows.groupby(["item", "parent"])["is_original"].agg(["any", "size"]).reset_index()
    share = links["size"] / size[links["item"]]
    by_stock_texts = (links["size"] >= _LEAST_STOCK_REVIEWS) & (share >= _LEAST_STOCK_SHARE)
    by_stock_texts &= links["size"] >= 0.5 * size[links["parent"]]  # a rare item's buyers may all have a bestseller
    return links[(links["any"] & (share > 0.5)) | by_stock_texts]


def _of_mere_copies(repeats: pd.DataFrame, children: pd.DataFrame, size: np.ndarray) -> pd.DataFrame:
    """The links of items that have nothing but original reviews which others have too."""
    is_mere_copy = np.bincount(repeats["item"][repeats["is_original"]], minlength=len(size)) == size
    return children[is_mere_copy[children["item"]] | is_mere_copy[children["parent"]]]
