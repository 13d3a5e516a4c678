"""The baskets of users whom a dataset lacks, as a history over its items."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdrec.data.arrays import place_in_group
from cdrec.data.history import Domain, History, Interactions
from cdrec.data.readers.items import Items, listed_ids, read_history
from cdrec.errors import CdrecError, NoRowsError
from cdrec.serving.catalogue import Catalogue

logger = logging.getLogger(__name__)

NAMELESS = "new user"
MOST_EVENTS = 100_000  # of one basket
_DAY = 86_400


class Baskets(NamedTuple):
    """New users' events, with an entry for each in every field but the first."""

    user_ids: list[str]
    user: np.ndarray
    items: list[str]
    domains: list[str] | None = None
    times: np.ndarray | None = None

    @classmethod
    def of_one(cls, items: list[str], domains: list[str] | None = None, times: np.ndarray | None = None) -> Baskets:
        return cls([NAMELESS], np.zeros(len(items), np.int64), items, domains, times)


def read_baskets(source: Items, catalogue: Catalogue, date_format: str | None, encoding: str | None) -> Baskets:
    if not isinstance(source, Path | str | pd.DataFrame):
        return Baskets.of_one(listed_ids(source))
    if isinstance(source, pd.DataFrame) and (baskets := _as_it_stands(source, catalogue)):
        return baskets
    dataset = catalogue.dataset
    kinds = [name for name in dataset.source_sizes if dataset.provenance["source_facts"][name]["is_kind"]]
    try:
        events = read_history(source, dataset.provenance["reading"]["goal"], date_format, encoding, kinds)
    except NoRowsError as error:
        logger.warning(str(error))
        return Baskets.of_one([])
    times = events["time"].to_numpy() if "time" in events and events["time"].notna().any() else None
    if times is not None and np.isnan(times).any():
        raise CdrecError("The history has times in some rows only. Give all, or none and the oldest row first.")
    domains = events["domain"].fillna("").tolist() if "domain" in events else None
    baskets = Baskets.of_one(events["item"].tolist(), domains, times)
    if "user" not in events:
        return baskets
    users = events["user"].cat
    return baskets._replace(user_ids=users.categories.tolist(), user=users.codes.to_numpy(np.int64))


def _as_it_stands(frame: pd.DataFrame, catalogue: Catalogue) -> Baskets | None:
    """One basket whose cells need no reading, which would take longer than its list. None for any other frame."""
    names = list(frame.columns)
    if not len(frame):
        return Baskets.of_one([])
    if sorted(map(str, names)) not in (["item"], ["domain", "item"], ["item", "time"], ["domain", "item", "time"]):
        return None
    items = list(map(str, frame["item"].array))
    domains = list(frame["domain"].array) if "domain" in names else None
    if not all(map(catalogue.has, items)) or not catalogue.labels.keys() >= set(domains or ()):
        return None
    if "time" not in names:
        return Baskets.of_one(items, domains)
    moments = frame["time"].array
    if not isinstance(moments, pd.arrays.DatetimeArray) or moments.isna().any():
        return None
    return Baskets.of_one(items, domains, moments.as_unit("us").asi8 / 1e6)


def history_of(baskets: Baskets, catalogue: Catalogue, like: History, asked: Domain) -> History:
    """The baskets as a history. Without times, a user's rows are a day apart. Unknown items are passed over."""
    user = baskets.user
    if len(user) > MOST_EVENTS and np.bincount(user).max() > MOST_EVENTS:
        raise CdrecError(f"A user's history can hold {MOST_EVENTS:,} events. Give the latest ones.")
    in_target, item = catalogue.locate(baskets.items, baskets.domains, asked) if len(user) else (user > 0, user)
    rows = (item >= 0).nonzero()[0]
    if len(rows) < len(item):
        example = baskets.items[item.argmin()][:60]
        logger.warning(f"The dataset lacks {len(item) - len(rows):,} of the history's items, such as {example!r}.")
    times = baskets.times
    rows = rows[np.lexsort((user[rows],) if times is None else (times[rows], user[rows]))]
    if times is not None or not like.protocol.keeps_repeats:
        columns = [user, in_target, item, *([times] if like.protocol.keeps_repeats and times is not None else [])]
        events = list(zip(*(column[rows].tolist() for column in columns), strict=True))
        rows = rows[sorted(dict(zip(events[::-1], range(len(rows))[::-1], strict=True)).values())]  # each one's first
    user, item, in_target = user[rows], item[rows], in_target[rows]
    order = place_in_group(user)
    time = np.full(len(rows), np.nan) if times is None else times[rows]
    sequence = None
    if like.target.sequence is not None:
        sequence = like.protocol.sequence_numbers(pd.Series(user), pd.Series(time))
    time = order * float(_DAY) if times is None else time

    def interactions(is_own: np.ndarray, n_items: int) -> Interactions:
        windows = None if sequence is None else sequence[is_own]
        return Interactions(
            user[is_own], item[is_own], order[is_own], time[is_own], len(baskets.user_ids), n_items, windows
        )

    source = interactions(~in_target, like.source.n_items)
    target = interactions(in_target, like.target.n_items)
    return like.with_new_users(source, target, pd.RangeIndex(len(baskets.user_ids))).distinct()
