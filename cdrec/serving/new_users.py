"""The events of users whom a dataset lacks, as a history over its items."""

import logging

import numpy as np
import pandas as pd

from cdrec.data.arrays import place_in_group
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain, History, Interactions
from cdrec.data.readers.ids import item_numbers
from cdrec.errors import CdrecError

logger = logging.getLogger(__name__)

NAMELESS = "new user"
_DAY = 86_400


def new_users_history(events: pd.DataFrame, dataset: Dataset, asked: Domain) -> History:
    """The history of new users, over the dataset's items.

    `events` has `item`, and perhaps `user`, `domain` and `time`. Without times, a user's rows are a day apart.
    """
    if events.empty:
        raise CdrecError("The history is empty.")
    events = events.assign(user=events.get("user", NAMELESS), time=events.get("time", np.nan))
    if 0 < events["time"].isna().sum() < len(events):
        raise CdrecError("The history has times in some rows only. Give all, or none and the oldest row first.")
    codes, user_ids = pd.factorize(events["user"])
    events = _located(events.assign(user=codes), dataset, asked)
    if len(empty := user_ids[np.bincount(events["user"], minlength=len(user_ids)) == 0]):
        raise CdrecError(f"The dataset has none of the items in the history of {empty[0]!r}.")
    events = events.sort_values(["user", "time"], kind="stable").drop_duplicates(["user", "domain", "item"])
    events["order"] = place_in_group(events["user"].to_numpy())
    if (sequence := dataset.protocol.sequence_numbers(events["user"], events["time"])) is not None:
        events["sequence"] = sequence
    events["time"] = events["time"].fillna(events["order"] * _DAY)

    def interactions(domain: Domain) -> Interactions:
        rows = events[events["domain"] == domain]
        user, item, order = (rows[name].to_numpy(np.int64) for name in ("user", "item", "order"))
        time = rows["time"].to_numpy(float)
        sequence = rows["sequence"].to_numpy() if "sequence" in rows else None
        return Interactions(user, item, order, time, len(user_ids), len(dataset.items[domain]), sequence)

    source, target = map(interactions, DOMAINS)
    return History(
        source, target, user_ids, dataset.item_ids("source"), dataset.source_sizes, dataset.protocol, of_new_users=True
    )


def _located(events: pd.DataFrame, dataset: Dataset, asked: Domain) -> pd.DataFrame:
    """The rows of the dataset's items, with their domain and number."""
    source, target = (item_numbers(events["item"], dataset.item_ids(domain)) for domain in DOMAINS)
    if dataset.provenance["cross_listing"]["item_ids"] == "shared":
        # A product of both domains counts in the one that is asked for, which keeps it out of the list.
        source, target = (
            (source, np.where(source >= 0, -1, target))
            if asked == "source"
            else (np.where(target >= 0, -1, source), target)
        )
    elif "domain" in events:
        names = {name.casefold(): "source" for name in dataset.source_sizes}
        names[(dataset.provenance["reading"]["target_domain"] or "target").casefold()] = "target"
        domains = events["domain"].str.casefold().map(names | {domain: domain for domain in DOMAINS})
        source = np.where(domains == "target", -1, source)
        target = np.where(domains == "source", -1, target)
    in_both = (source >= 0) & (target >= 0)
    if in_both.any():
        raise CdrecError(
            f"{events['item'][in_both].iloc[0]!r} is the id of one item in the source and of another in the target. "
            "Give the history as a table whose domain column says source or target."
        )
    is_known = np.maximum(source, target) >= 0
    if len(unknown := events["item"][~is_known]):
        logger.warning(f"The dataset lacks {len(unknown):,} of the history's items, such as {unknown.iloc[0]!r}.")
    located = events.assign(
        domain=np.where(target >= 0, "target", "source"), item=np.where(target >= 0, target, source)
    )
    return located[is_known]
