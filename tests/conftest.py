import os
from functools import cache
from pathlib import Path

import pytest
import torch
from helpers import planted_dataset, train
from hypothesis import settings

from cdrec.data.synthetic import World

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """That guards against a loss of power alone, and takes several milliseconds a file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def small():
    """A planted dataset with users that are absent from either domain."""
    return planted_dataset(World(users=150, items=120, tastes=4), absent=15, described=True, split_source=True)


@pytest.fixture(scope="session")
def small_folder(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "data"
    small.save(folder)
    return folder


@pytest.fixture(scope="session")
def run_of(small_folder, tmp_path_factory):
    """A short stored run on the small dataset, trained once for all tests."""

    @cache
    def run(model, seed=0, **options):
        out = tmp_path_factory.mktemp(model) / f"{model}-{seed}"
        return train(model, small_folder, out, seed, **{"epochs": 3} | options)

    return run


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CDREC_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("CDREC_TEST_DATA does not name a folder of real data")
    return folder
