"""Lists as data frames. pandas' usual constructor would take longer than finding a list does."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

_TEXT = pd.StringDtype("pyarrow", np.nan)
_BASES = pa.array(["model", "popular"], pa.large_string())


def as_arrow(texts: pd.Series | pd.Index | list[str]) -> pa.Array:
    array = pa.array(texts, pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


class ListTables:
    """Makes tables of lists of one domain's items, under a first column that says whose each list is."""

    def __init__(self, items: pd.DataFrame, first: str) -> None:
        self._ids = as_arrow(items["id"])
        self._titles = as_arrow(items["title"])
        self._columns = pd.Index([first, "rank", "item", "title", "score", "basis"])

    def __call__(self, owners: pa.Array, items: np.ndarray, scores: np.ndarray, is_popular: np.ndarray) -> pd.DataFrame:
        """The last three are lists x places, where an item of -1 is an empty place."""
        row, place = (items >= 0).nonzero()
        listed = pa.array(items[row, place])
        columns = [
            _text(owners.take(row)),
            place[None] + 1,
            _text(self._ids.take(listed)),
            _text(self._titles.take(listed)),
            scores[row, place][None],
            _text(_BASES.take(is_popular[row, place].view(np.int8))),
        ]
        blocks = [(values, np.array([number])) for number, values in enumerate(columns)]
        return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(row)), self._columns.view())


def _text(values: pa.Array) -> pd.arrays.ArrowStringArray:
    return pd.arrays.ArrowStringArray(values, dtype=_TEXT)
