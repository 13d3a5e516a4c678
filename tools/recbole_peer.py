"""Print the seconds an epoch of a sequence model of RecBole. Runs in RecBole's own environment, without cdrec.

Arguments: the model, a folder holding events/events.inter, and the number of steps to time.
"""

import statistics
import sys
import time
from itertools import islice, pairwise

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model


def seconds_an_epoch(model_name: str, folder: str, steps: int) -> float:
    """RecBole's defaults: 64 dimensions, 50 events, a full softmax, and 2,048 prefixes a step."""
    settings = {
        "data_path": folder,
        "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
        "train_neg_sample_args": None,
        "loss_type": "CE",
        "use_gpu": False,
    }
    config = Config(model_name, "events", config_dict=settings)
    batches = data_preparation(config, create_dataset(config))[0]
    model = get_model(model_name)(config, batches._dataset)
    optimizer = torch.optim.Adam(model.parameters())
    ends = []
    for batch in islice(batches, 1 + steps):
        optimizer.zero_grad()
        model.calculate_loss(batch).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    return statistics.median(later - earlier for earlier, later in pairwise(ends)) * len(batches)


if __name__ == "__main__":
    model_name, folder, steps = sys.argv[1:]
    del sys.argv[1:]  # RecBole reads them too
    print(seconds_an_epoch(model_name, folder, int(steps)))
