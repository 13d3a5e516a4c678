"""One log in each container, and how pandas would read it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Container(NamedTuple):
    write: Callable[[pd.DataFrame, Path], object]
    read_with_pandas: Callable[[Path], pd.DataFrame]


def random_log(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    users = np.sort(random.integers(rows // 10, size=rows))
    items = random.integers(rows // 20, size=rows)
    return pd.DataFrame({"user": users, "item": items, "time": random.integers(15 * 10**8, 16 * 10**8, rows)})


def _csv(**options: str) -> Container:
    return Container(partial(pd.DataFrame.to_csv, index=False, **options), partial(pd.read_csv, **options))


def _write_lists(log: pd.DataFrame, path: Path) -> None:
    lists = log["item"].astype("str").groupby(log["user"]).agg(" ".join)
    path.write_text("".join(f"{user} {items}\n" for user, items in lists.items()))


def _read_lists(path: Path) -> pd.DataFrame:
    lines = map(str.split, path.read_text().splitlines())
    return pd.DataFrame([(user, item) for user, *items in lines for item in items], columns=["user", "item"])


CONTAINERS = {
    "log.csv": _csv(),
    "log.utf16.csv": _csv(encoding="utf-16"),
    "log.csv.zip": _csv(),
    "log.csv.xz": _csv(),
    "log.dat": Container(
        lambda log, path: path.write_text(log.to_csv(index=False).replace(",", "::")),
        partial(pd.read_csv, sep="::", engine="python"),
    ),
    "lists.txt": Container(_write_lists, _read_lists),
    "log.json": Container(partial(pd.DataFrame.to_json, orient="records"), pd.read_json),
    "log.xlsx": Container(partial(pd.DataFrame.to_excel, index=False), partial(pd.read_excel, engine="calamine")),
    "log.feather": Container(pd.DataFrame.to_feather, pd.read_feather),
    "parts": Container(
        lambda log, path: log.assign(part=log.index % 4).to_parquet(path, partition_cols=["part"]), pd.read_parquet
    ),
}
