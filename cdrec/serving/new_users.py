"""The events of users whom a dataset lacks, as a history over its items."""

import logging

import numpy as np
import pandas as pd

from cdrec.data.arrays import place_in_group
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain, History, Interactions, item_ranges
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
    events = events.sort_values(["user", "time"], kind="stable")
    is_repeat = events.duplicated(["user", "domain", "item"])
    if dataset.protocol.keeps_repeats:
        is_repeat = events.duplicated(["user", "domain", "item", "time"]) & events["time"].notna()
    events = events[~is_repeat]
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
    return dataset.history_of(source, target, user_ids)


def _located(events: pd.DataFrame, dataset: Dataset, asked: Domain) -> pd.DataFrame:
    """The rows of the dataset's items, with their domain and number."""
    facts = dataset.provenance["source_facts"]
    ranges = item_ranges(dataset.source_sizes)
    columns = []  # each row's item number in each source, and then in the target; -1 where that lacks it
    for items in ranges.values():
        found = item_numbers(events["item"], dataset.item_ids("source")[items])
        columns.append(np.where(found >= 0, found + items.start, -1))
    numbers = np.stack([*columns, item_numbers(events["item"], dataset.item_ids("target"))], axis=1)
    is_target = np.arange(numbers.shape[1]) == len(ranges)
    has_own_ids = np.array([*(facts[name]["item_ids"] == "separate" for name in ranges), False])
    if "domain" in events:
        places = {"source": ~is_target, "target": is_target}
        places[(dataset.provenance["reading"]["target_domain"] or "target").casefold()] = is_target
        places |= {name.casefold(): np.arange(len(is_target)) == place for place, name in enumerate(ranges)}
        is_apart = has_own_ids | np.array([*(facts[name]["joined"] for name in ranges), False])
        # A mere cross-listing is one item, whichever domain the row names.
        for name, allowed in places.items() if is_apart.any() else ():
            numbers[np.ix_((events["domain"].str.casefold() == name).to_numpy(), ~allowed)] = -1
    has = numbers >= 0
    if (is_ambiguous := has[:, has_own_ids].sum(1) + has[:, ~has_own_ids].any(1) > 1).any():
        raise CdrecError(
            f"{events['item'][is_ambiguous].iloc[0]!r} is the id of one item in a source and of another elsewhere. "
            f"Give the history as a table whose domain column says target or the source: {', '.join(ranges)}."
        )
    is_known = has.any(1)
    if len(unknown := events["item"][~is_known]):
        logger.warning(f"The dataset lacks {len(unknown):,} of the history's items, such as {unknown.iloc[0]!r}.")
    # A product of several domains counts in the one that is asked for, which keeps it out of the list.
    place = (has * (1 + (is_target == (asked == "target")))).argmax(1)
    domain = np.where(is_target[place], "target", "source")
    return events.assign(domain=domain, item=numbers[np.arange(len(place)), place])[is_known]
