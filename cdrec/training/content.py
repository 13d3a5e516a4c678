"""The stage that encodes items' content."""

from collections.abc import Sequence

import numpy as np

from cdrec.data.content.columns import is_described
from cdrec.data.history import DOMAINS, Domain
from cdrec.errors import CdrecError
from cdrec.models.fusion.similar_items import nearest_in_content
from cdrec.models.item_content import ItemContent
from cdrec.training.trainer import Trainer
from cdrec.training.weights import Weights


def item_content(trainer: Trainer, nearest_in: Sequence[Domain] = ()) -> ItemContent | None:
    """The items' content, with each item's nearest in some domains. None if the target's items have none."""

    def encode() -> Weights:
        rng = np.random.default_rng(0)  # so that it is the same for every seed
        if (content := ItemContent.encode(trainer.catalogue.items, rng)) is None:
            return {}
        for domain in nearest_in:
            content.nearest[domain] = nearest_in_content(content, trainer.history.pooled_items(DOMAINS, domain), rng)
        return content.tensors()

    if not is_described(trainer.catalogue.items["target"]).any():
        return None
    stored = trainer.remember("content", encode, draws=False)
    return ItemContent.of(stored) if stored else None


def required_content(trainer: Trainer) -> ItemContent:
    if (content := item_content(trainer)) is None:
        raise CdrecError("The target's items have no content in common. Prepare the data with --meta or --vectors.")
    return content
