"""The default encoder: TF-IDF of items' words and attributes. It needs no download."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.arrays import largest_of_rows
from cdrec.data.content.columns import joined

# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]{2,}"
_MOST_TERMS = 32  # of an item, in one view
_VOCABULARY = 200_000


def tfidf_views(items: pd.DataFrame) -> Iterator[tuple[str, sparse.csr_array]]:
    """Each kind of content that the items have, as items x terms with rows of length 1 or 0.

    A term of one item, such as its id, says nothing about another, and is dropped.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    words: dict[str, Any] = {"token_pattern": _WORD, "strip_accents": "unicode", "sublinear_tf": True}
    values: dict[str, Any] = {"analyzer": _folded}
    views = {
        "words": (items["title"] + " " + joined(items, "attributes") + " " + joined(items, "categories"), words),
        "text": (items.get("text", pd.Series()).fillna(""), words),
        "categories": (items["categories"], values),
        "attributes": (items.get("attributes", []), values),
    }
    for name, (documents, options) in views.items():
        with suppress(ValueError):  # no term is in two items
            weights = TfidfVectorizer(min_df=2, max_features=_VOCABULARY, dtype=np.float32, **options).fit_transform(
                documents
            )
            yield name, sparse.csr_array(normalize(largest_of_rows(sparse.csr_array(weights), _MOST_TERMS)))


def _folded(values: Any) -> list[str]:
    return [each.casefold() for each in values] if pd.api.types.is_list_like(values) else []
