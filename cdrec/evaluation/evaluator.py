"""Evaluate a model on one split of a dataset."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.split import Split, Splits
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.metrics import exposure
from cdrec.evaluation.negatives import Negatives
from cdrec.evaluation.ranking import Scorers, rank_cases
from cdrec.evaluation.results import STORED_DEPTH, Results, rank_column
from cdrec.models.base import Model


def scorers_for(model: Model, dataset: Dataset, split: Split, learnt: Splits = (Split.TRAIN,)) -> Scorers:
    """The model's scorers on what the protocol lets it read for the split's cases."""
    return Scorers(model, dataset.history(*dataset.protocol.readable(split, learnt, dataset.has_times)))


def evaluate(
    scorers: Scorers,
    dataset: Dataset,
    split: Split,
    device: torch.device,
    negatives: Sequence[int] = (),
    depth: int = STORED_DEPTH,
    domains: Sequence[Domain] = DOMAINS,
) -> Results:
    """Rank the split's cases in each of the domains that the model scores."""
    known = dataset.history(*dataset.protocol.known_before(split))
    ranks = []
    exposures = []
    for domain in scorers.model.domains:
        cases = Cases(domain, dataset.interactions(domain, split), known)
        if domain not in domains or not len(cases.held_out):
            continue
        keeps_repeats = dataset.protocol.keeps_repeats
        no_negatives = cases.held_out if keeps_repeats else dataset.interactions(domain)
        samplers = [Negatives(no_negatives, count, dataset.settings.seed, cases.closed) for count in negatives]
        ranking = rank_cases(scorers[domain], cases, device, samplers, depth)
        training = dataset.interactions(domain, Split.TRAIN)
        users = cases.held_out.user
        columns = {
            "user": dataset.user_ids[users],
            "item": dataset.item_ids(domain)[cases.held_out.item],
            "domain": domain,
            "training_interactions": training.user_degree[users],
            "rank": ranking.full,
        }
        columns["is_new_item"] = training.item_degree[cases.held_out.item] == 0
        if keeps_repeats:
            columns["is_repeat"] = np.isin(cases.held_out.pairs, known[domain].pairs)
        ranks.append(pd.DataFrame(columns | {rank_column(count): rank for count, rank in ranking.sampled.items()}))
        exposures.append(exposure(ranking.top, training).assign(domain=domain))
    return Results(pd.concat(ranks, ignore_index=True), pd.concat(exposures, ignore_index=True))
