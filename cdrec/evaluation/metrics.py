"""Ranks to metrics. Every accuracy metric is a mean over users."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cdrec.data.history import Interactions
from cdrec.errors import CdrecError

CUTOFFS = (1, 5, 10, 20, 50)
DEFAULT_METRICS = ("recall@10", "ndcg@10")  # of a comparison
_AT_K = ("recall", "ndcg", "hr", "precision")


def metric_names(cutoffs: Iterable[int]) -> list[str]:
    return [f"{metric}@{k}" for k in cutoffs for metric in _AT_K] + ["mrr"]


def parse_metric(name: str) -> tuple[str, int]:
    """The metric and its cutoff, which is 0 for MRR."""
    if name == "mrr":
        return name, 0
    if match := re.fullmatch(rf"({'|'.join(_AT_K)})@([1-9]\d{{0,8}})", name):
        return match[1], int(match[2])
    raise CdrecError(f"Unknown metric {name!r}. Use recall@K, ndcg@K, hr@K, precision@K or mrr.")


def per_user(users: np.ndarray, ranks: np.ndarray, metrics: Iterable[str], sampled: bool = False) -> pd.DataFrame:
    """The metrics of each user, with a row for each user and a column for each metric.

    Under full ranking a user's cases share one list. Under sampling each case has its own, and they are averaged.
    """
    user_index, names = pd.factorize(users, sort=True)
    lists = np.arange(len(ranks)) if sampled else user_index
    values = {metric: _per_list(lists, ranks, *parse_metric(metric)) for metric in metrics}
    if sampled:
        values = {metric: np.bincount(user_index, cases) / np.bincount(user_index) for metric, cases in values.items()}
    return pd.DataFrame(values, index=pd.Index(names, name="user"))


def _per_list(lists: np.ndarray, ranks: np.ndarray, metric: str, k: int) -> np.ndarray:
    relevant = np.bincount(lists)
    hit = ranks <= k
    if metric == "mrr":
        best = np.zeros(len(relevant))
        np.maximum.at(best, lists, 1 / ranks)
        return best
    if metric == "ndcg":
        ideal = np.cumsum(1 / np.log2(np.arange(relevant.max()) + 2))[np.minimum(relevant, k) - 1]
        return np.bincount(lists, hit / np.log2(ranks + 1)) / ideal
    hits = np.bincount(lists, hit)
    return {"recall": hits / relevant, "hr": np.sign(hits), "precision": hits / k}[metric]


def exposure(top: np.ndarray, training: Interactions) -> pd.DataFrame:
    """The coverage and popularity of the top-k lists, for each k.

    `coverage` is the share of the catalogue in any list. `popularity` is the share of the domain's training users
    who have a listed item, averaged over the lists' entries.
    """
    depth = top.shape[1]
    listed = top >= 0
    first_place = np.full(training.n_items, depth)
    np.minimum.at(first_place, top[listed], np.nonzero(listed)[1])
    reach = training.item_degree / np.count_nonzero(training.user_degree)
    return pd.DataFrame(
        {
            "k": np.arange(1, depth + 1),
            "coverage": np.bincount(first_place, minlength=depth)[:depth].cumsum() / training.n_items,
            "popularity": (reach[top] * listed).sum(0).cumsum() / listed.sum(0).cumsum(),
        }
    )
