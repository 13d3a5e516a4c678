"""Print the seconds so far and the validation NDCG@10 after each epoch of RecTools' SASRec.

Runs in RecTools' own environment, without cdrec. Arguments: a CSV of events, and the number of epochs.
"""

import sys
import time

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def quiet_trainer() -> Trainer:
    return Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)


def ndcg(model: SASRecModel, dataset: Dataset, events: pd.DataFrame) -> float:
    """As cdrec stops on: among the items of a case's domain, with equal weight for each domain."""
    means = []
    for _, own in events.groupby("domain"):
        cases = own[own["split"] == "valid"]
        items = np.intersect1d(own[Columns.Item].unique(), model.data_preparator.get_known_item_ids().astype(int))
        lists = model.recommend(cases[Columns.User].unique(), dataset, 10, True, items, on_unsupported_targets="ignore")
        ranks = cases.merge(lists.astype({Columns.Item: int}), on=Columns.UserItem)[Columns.Rank]
        means.append((1 / np.log2(ranks + 1)).sum() / len(cases))
    return float(np.mean(means))


def train(events: pd.DataFrame, epochs: int) -> None:
    """cdrec's sizes, dropout and items' rate, with RecTools' quicker loss: a softmax over 256 sampled items."""
    dataset = Dataset.construct(events[events["split"] == "train"][Columns.Interactions])
    sizes = {"n_factors": 64, "n_heads": 1, "session_max_len": 50, "batch_size": 64}
    model = SASRecModel(
        loss="sampled_softmax", n_negatives=256, lr=0.005, dropout_rate=0.3, get_trainer_func=quiet_trainer, **sizes
    )
    seconds = 0.0
    for _ in range(epochs):
        started = time.perf_counter()
        model.fit_partial(dataset, 1, 1)
        seconds += time.perf_counter() - started
        print(seconds, ndcg(model, dataset, events), flush=True)


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    table[Columns.Datetime] = pd.to_datetime(table["order"], unit="s")
    table[Columns.Weight] = 1
    train(table.rename(columns={"user": Columns.User, "item": Columns.Item}), int(sys.argv[2]))
