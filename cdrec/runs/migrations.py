"""What a run of an earlier format meant, in today's terms."""

from typing import Any

from cdrec.data.dataset import BEFORE_TEST, Dataset, Splits
from cdrec.data.settings import SPLITS_WITHOUT_TIME
from cdrec.evaluation.cases import input_splits
from cdrec.models.base import Model
from cdrec.models.cdmf import CDMF
from cdrec.models.conet import CoNet
from cdrec.models.fusion import Fusion
from cdrec.models.ials import IALS
from cdrec.models.itemknn import ItemKNN
from cdrec.models.unicdr import UniCDR
from cdrec.models.walk import Walk


def settings_of(config: dict[str, Any], known: set[str]) -> dict[str, Any]:
    """In format 1, PGPRec and MIFN had no `use_links`, and used links under every split."""
    settings = config["settings"]
    if config["format_version"] == 1 and "use_links" in known - settings.keys():
        by_time = config["dataset"]["split"] not in SPLITS_WITHOUT_TIME
        return settings | {"use_links": True if by_time and "item links" in config["labels"] else None}
    return settings


def splits_read(config: dict[str, Any], model: Model, dataset: Dataset, learnt: Splits) -> Splits:
    """The events that the run's model read for a test case. In format 1, that differed from model to model."""
    if config["final"]:
        return learnt
    if config["format_version"] > 1 or isinstance(model, Walk | Fusion):
        return input_splits(dataset, BEFORE_TEST, learnt)
    if isinstance(model, IALS | UniCDR | CDMF | CoNet) or (isinstance(model, ItemKNN) and not dataset.sequential):
        return learnt
    return BEFORE_TEST
