"""Another toolkit's ranked lists to ranks, by the evaluator's rules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cdrec.data.arrays import place_in_group
from cdrec.data.dataset import Dataset
from cdrec.data.hashing import hash_ids
from cdrec.data.split import Split
from cdrec.errors import CdrecError

_TELLING_CASES = 50


@dataclass(frozen=True)
class ListRanks:
    user: np.ndarray
    rank: np.ndarray  # of each test case; infinite if its user's list lacks it
    shortest: int  # the length of the shortest list


def target_cases(dataset: Dataset) -> pd.DataFrame:
    test = dataset.interactions("target", Split.TEST)
    return pd.DataFrame({"user": dataset.user_ids[test.user], "item": dataset.item_ids("target")[test.item]})


def rank_in_lists(lists: pd.DataFrame, cases: pd.DataFrame, dataset: Dataset | None, origin: str) -> ListRanks:
    """The ranks of the test cases in another toolkit's lists.

    With the dataset, a user's training and validation items leave the list, as in full ranking.
    """
    users = pd.Index(cases["user"].unique(), dtype="str")
    user = _numbers(users, lists["user"])
    if len(absent := users[np.bincount(user[user >= 0], minlength=len(users)) == 0]):
        raise CdrecError(
            f"{origin} has no list for {len(absent):,} of the {len(users):,} test users, such as {absent[0]!r}. "
            "It needs the same test split and the original ids."
        )
    lists = lists[user >= 0]
    user = user[user >= 0]
    if dataset:
        items = dataset.item_ids("target")
    else:
        items = pd.Index(lists["item"].unique(), dtype="str").union(pd.Index(cases["item"].unique(), dtype="str"))
        items = items[np.argsort(hash_ids(items))]
    item = _numbers(items, lists["item"])
    keep = np.ones(len(lists), bool)
    if (item < 0).any():
        raise CdrecError(
            f"{origin} lists items that the dataset's target lacks, such as {lists['item'][item < 0].iloc[0]!r}."
        )
    if dataset:
        known = dataset.history(*dataset.protocol.known_before(Split.TEST))
        keep = known.barred("target").matrix[dataset.user_ids.get_indexer(users)[user], item] == 0
        keep &= ~np.isin(item, known.closed("target"))
    user = user[keep]
    item = item[keep]
    order = np.lexsort((item, -lists["score"].to_numpy()[keep], user))
    rank = pd.Series(place_in_group(user[order]) + 1.0, (user * len(items) + item)[order])
    wanted = _numbers(users, cases["user"]) * len(items) + _numbers(items, cases["item"])
    lengths = np.bincount(user, minlength=len(users))
    ranks = rank.reindex(wanted, fill_value=np.inf).to_numpy()
    depths = ranks / lengths[_numbers(users, cases["user"])].clip(1)
    # Test items that reach to the ends of short lists, and never beyond, were put there.
    if (
        len(ranks) >= _TELLING_CASES
        and 2 * lengths.max() < len(items)
        and depths.max() <= 1
        and 0 < (depths > 0.75).mean() < 0.5
    ):
        raise CdrecError(
            f"{origin} holds every test item in lists of at most {lengths.max():,}, so it ranks sampled candidates and "
            "not the catalogue. Give each user's best items of all, or a table of scores with --negatives."
        )
    return ListRanks(cases["user"].to_numpy(), ranks, int(lengths.min()))


def _numbers(known: pd.Index, ids: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(ids)
    return known.get_indexer(pd.Index(distinct, dtype="str"))[codes]
