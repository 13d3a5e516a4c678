"""Lists as data frames. pandas' usual constructor would take longer than finding a list does."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

_TEXT = pd.StringDtype("pyarrow", np.nan)
_ARROW_TEXT = pa.large_string()
_BASES = np.array(["model", "popular"], object)
_PLACES = [np.array([place]) for place in range(6)]


class ListTables:
    """Makes tables of lists of one domain's items, under a first column that says whose each list is."""

    def __init__(self, ids: np.ndarray, titles: np.ndarray, first: str) -> None:
        self._ids = ids
        self._titles = titles
        self._columns = pd.Index([first, "rank", "item", "title", "score", "basis"])

    def __call__(
        self, owners: np.ndarray, items: np.ndarray, scores: np.ndarray, is_popular: np.ndarray
    ) -> pd.DataFrame:
        """The last three are lists x places, where an item of -1 is an empty place."""
        is_filled = items >= 0
        row, place = is_filled.nonzero()
        listed = items[is_filled]
        columns = (
            _text(owners[row]),
            place[None] + 1,
            _text(self._ids[listed]),
            _text(self._titles[listed]),
            scores[is_filled][None],
            _text(_BASES.take(is_popular[is_filled])),
        )
        blocks = list(zip(columns, _PLACES, strict=True))
        return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(row)), self._columns.view())


def _text(values: np.ndarray) -> pd.arrays.ArrowStringArray:
    return pd.arrays.ArrowStringArray(pa.array(values, _ARROW_TEXT), dtype=_TEXT)
