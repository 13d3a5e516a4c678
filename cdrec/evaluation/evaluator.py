"""Evaluate a model on one split of a dataset."""

from collections.abc import Sequence

import pandas as pd
import torch

from cdrec.data.dataset import Dataset, Split, Splits
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.metrics import exposure
from cdrec.evaluation.negatives import Negatives
from cdrec.evaluation.ranking import rank_cases
from cdrec.evaluation.results import STORED_DEPTH, Results, rank_column
from cdrec.models.base import Model


def evaluate(
    model: Model,
    dataset: Dataset,
    split: Split,
    device: torch.device,
    negatives: Sequence[int] = (),
    depth: int = STORED_DEPTH,
    reads: Splits | None = None,
) -> Results:
    """Rank the split's cases in every domain that the model scores."""
    ranks, exposures = [], []
    for domain in model.domains:
        cases = Cases.of(dataset, domain, split, reads)
        if not len(cases.held_out):
            continue
        samplers = [Negatives(dataset.interactions(domain), count, dataset.seed) for count in negatives]
        ranking = rank_cases(model, cases, device, samplers, depth)
        training, users = dataset.interactions(domain, Split.TRAIN), cases.held_out.user
        columns = {
            "user": dataset.user_ids[users],
            "item": dataset.item_ids(domain)[cases.held_out.item],
            "domain": domain,
            "training_interactions": training.user_degree[users],
            "rank": ranking.full,
        }
        ranks.append(pd.DataFrame(columns | {rank_column(count): rank for count, rank in ranking.sampled.items()}))
        exposures.append(exposure(ranking.top, training).assign(domain=domain))
    return Results(pd.concat(ranks, ignore_index=True), pd.concat(exposures, ignore_index=True))
