"""The reasons behind lists, under the original ids and in words."""

import numpy as np
import pandas as pd
import torch

from cdrec.data.history import Domain
from cdrec.errors import CdrecError
from cdrec.models.base import Reason
from cdrec.runs.recipe import recipes_that
from cdrec.serving.recommender import Recommender
from cdrec.serving.request import Request

MOST_EXPLAINED = 1000  # items of one list
_COLUMNS = ["user", "item", "reason", "domain", "because_of", "title", "share", "explanation"]
_WORDS = {
    "history": "a walk over other users' choices leads from there to this",
    "hard prompt": "an item linked from the user's own shapes the list",
}


@torch.no_grad()
def reasons(recommender: Recommender, request: Request, lists: pd.DataFrame) -> pd.DataFrame:
    """The reasons behind the lists, a row each. `item` is empty where one shaped the whole list."""
    loaded = recommender.loaded
    if not loaded.trained.model.explains():
        raise CdrecError(
            f"{recommender.name} cannot explain its lists. These can: {recipes_that(lambda kind: kind.explains())}."
        )
    if lists["rank"].max() > MOST_EXPLAINED:
        raise CdrecError(f"Lists of up to {MOST_EXPLAINED:,} items can be explained. Give a smaller k.")
    dataset = loaded.dataset
    numbers = dict(zip(request.user_ids.tolist(), request.users.tolist(), strict=True))
    ids = dataset.items[request.domain]["id"].array
    rows = []
    for user, own in lists.groupby("user", sort=False):
        if own["basis"].iloc[0] == "popular":
            rows.append(
                [user, "", "popularity", "", "", "", 1.0, "Popular lately: nothing more is known of this user."]
            )
            continue
        labels = [request.domain] * len(own)
        _, items = recommender.catalogue.locate(own["item"].tolist(), labels, request.domain, must_be_plain=False)
        for reason in loaded.model.explain(request.domain, request.history, numbers[str(user)], items):
            item = "" if reason.of_item is None else ids[reason.of_item]
            rows.append([user, item, reason.kind, *_named(reason, recommender)])
    return pd.DataFrame(rows, columns=_COLUMNS)


def _named(reason: Reason, recommender: Recommender) -> tuple[str, str, str, float, str]:
    """The cause's domain, id and title, its share, and a sentence."""
    if reason.cause is None:
        words = (
            "Popularity, more than any one of the user's items." if reason.kind == "popularity" else f"{reason.kind}."
        )
        return "", "", "", reason.share, words
    dataset = recommender.loaded.dataset
    n_source = len(dataset.items["source"])
    domain: Domain = "source" if reason.cause < n_source else "target"
    id_, title = dataset.items[domain].loc[reason.cause - n_source * (domain == "target"), ["id", "title"]]
    place = int(np.cumsum(list(dataset.source_sizes.values())).searchsorted(reason.cause, side="right"))
    name = [*dataset.source_sizes, dataset.provenance["reading"]["target_domain"] or "target"][place]
    words = f'Because of "{title or id_}" ({name}): {_WORDS.get(reason.kind, reason.kind)}.'
    return name if domain == "source" and len(dataset.source_sizes) > 1 else domain, id_, title, reason.share, words
