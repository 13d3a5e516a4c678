"""The columns of an item table that hold content."""

import numpy as np
import pandas as pd

ALWAYS = ("title", "categories")
OPTIONAL = ("text", "attributes", "vector")  # a dataset has one only if some item fills it
LISTS = ("categories", "attributes")


def entries(items: pd.DataFrame, column: str) -> pd.Series:
    """The values of a column of lists, with their item's row as the index."""
    return items.get(column, pd.Series()).explode().dropna().astype("str")


def joined(items: pd.DataFrame, column: str) -> pd.Series:
    """Each item's categories, or its attributes without their names, as one text."""
    lists = items.get(column, pd.Series(None, items.index, object))
    return pd.Series(
        [
            ", ".join(each.split("=", column == "attributes")[-1] for each in own)
            if pd.api.types.is_list_like(own)
            else ""
            for own in lists
        ],
        items.index,
        "str",
    )


def summaries(items: pd.DataFrame) -> pd.Series:
    """All that is said of each item, the most telling first. Empty where nothing is."""
    parts = (
        items["title"],
        joined(items, "attributes"),
        joined(items, "categories"),
        items.get("text", [""] * len(items)),
    )
    return pd.Series([". ".join(filter(None, own)) for own in zip(*parts, strict=True)], items.index, "str")


def is_described(items: pd.DataFrame) -> np.ndarray:
    """Which items have any content."""
    filled = [
        (items[name] != "") & items[name].notna() if name in ("title", "text") else items[name].notna()
        for name in items.filter(ALWAYS + OPTIONAL)
    ]
    return np.any(filled, axis=0)


def as_plain_tables(items: pd.DataFrame) -> list[pd.DataFrame]:
    """The optional columns, as tables of single values that can be fingerprinted."""
    tables = [items[["text"]]] if "text" in items else []
    if "attributes" in items:
        tables.append(entries(items, "attributes").reset_index())
    if "vector" in items and len(vectors := items["vector"].dropna()):
        tables += [pd.DataFrame({"item": vectors.index}), pd.DataFrame({"value": np.concatenate(vectors.tolist())})]
    return tables
