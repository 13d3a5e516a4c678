"""A trained model on its dataset as that is after an update."""

from typing import NamedTuple

import numpy as np

from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS
from cdrec.data.readers.ids import positions
from cdrec.data.split import Splits
from cdrec.models.base import Model
from cdrec.models.renumbered import OldNumbers, Renumbered
from cdrec.runs.recipe import Recipe
from cdrec.training.settings import TrainingSettings
from cdrec.training.trainer import Trainer
from cdrec.training.weights import Weights

_PREFIX = "update: "


class Trained(NamedTuple):
    """A model as its recipe trained it."""

    model: Model
    whole: Dataset
    dataset: Dataset  # with only the sources that it reads
    learnt: Splits


def updated_model(
    recipe: Recipe, settings: TrainingSettings, trained: Trained, dataset: Dataset, trainer: Trainer
) -> Model:
    """What the recipe's `update` makes of the model, or else the model under the dataset's numbers."""
    first = trained.dataset
    items = {domain: dataset.item_numbers_in(first, domain) for domain in DOMAINS}
    users = positions(dataset.user_ids, first.user_ids).astype(np.int64)
    old = OldNumbers(users, items, first.history(*trained.learnt), dataset.has_items_of(first))
    model = Renumbered(trained.model, old)
    return (recipe.update(trainer, settings, model) if recipe.update else model).to(trainer.device).eval()


def stages_of_update(weights: dict[str, Weights]) -> dict[str, Weights]:
    return {name.removeprefix(_PREFIX): stage for name, stage in weights.items() if name.startswith(_PREFIX)}


def with_update(weights: dict[str, Weights], stages: dict[str, Weights]) -> dict[str, Weights]:
    """A run's weights, with these stages in place of those of any earlier update."""
    own = {name: stage for name, stage in weights.items() if not name.startswith(_PREFIX)}
    return own | {_PREFIX + name: stage for name, stage in stages.items()}
