"""With no option, nothing learns from the future, and every model reads the same events."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import cli, cli_error, fit, named_rows, planted_dataset, prepared, train

import cdrec
from cdrec.data.pairs import load_pair, shipped_pairs
from cdrec.data.split import BEFORE_TEST, Split
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases

WORLD = World(users=80, items=60, tastes=3)
SOURCE, TARGET = WORLD.events()


@pytest.fixture(scope="module")
def temporal():
    return planted_dataset(WORLD, split="auto")


@pytest.fixture(scope="module")
def temporal_folder(temporal, tmp_path_factory):
    temporal.save(folder := tmp_path_factory.mktemp("temporal") / "data")
    return folder


def test_a_timed_log_is_split_by_time(tmp_path):
    data = cdrec.prepare(SOURCE, TARGET, out=tmp_path / "data")
    events = pd.concat([data.events("source"), data.events("target")])
    times = events.groupby("split", observed=True)["time"]
    assert data.audit()["split"] == "temporal"
    assert times.max()["train"] < times.min()["valid"] <= times.max()["valid"] < times.min()["test"]


@pytest.mark.parametrize("target", [TARGET.drop(columns="time"), TARGET.assign(time=7)], ids=["none", "all equal"])
def test_a_log_without_telling_times_is_split_at_random(target):
    assert prepared(SOURCE, target, "auto").settings.split == "random"


def test_an_undated_source_beside_a_timed_target_is_a_question():
    with pytest.raises(CdrecError, match=r"could lie in the future.*--split random"):
        prepared(SOURCE.drop(columns="time"), TARGET, "auto")


def test_a_last_day_with_most_of_the_rows_still_leaves_three_parts():
    target = TARGET.assign(time=np.minimum(np.arange(len(TARGET)) % 10, 3))
    rows = named_rows(prepared(SOURCE.assign(time=-9), target, "auto"), "target")
    assert rows.groupby("time")["split"].first().tolist() == ["train", "train", "valid", "test"]


@pytest.mark.parametrize("name", shipped_pairs())
def test_the_papers_pairs_state_their_splits(name):
    assert load_pair(name).settings.split in ("random", "windows")


@pytest.mark.parametrize("name", ["pgprec", "mifn", "walk", "fusion"])
def test_undated_links_need_a_request_under_a_split_by_time(name, temporal_folder, tmp_path):
    command = "train", name, "--data", temporal_folder, "--epochs", 1, "--out"
    cli(*command, tmp_path / "default")
    cli(*command, tmp_path / "asked", "--use-links")
    assert "item links" not in cdrec.load(tmp_path / "default").config["labels"]
    assert "item links" in cdrec.load(tmp_path / "asked").config["labels"]


@pytest.mark.parametrize("name", ["itemknn", "ials", "walk", "fusion", "sasrec", "unicdr", "cdmf", "conet"])
def test_a_model_that_reads_histories_reads_the_validation_events(name, temporal):
    model, _ = fit(name, temporal, epochs=2)
    cases = Cases.of(temporal, "target", Split.TEST)
    assert len(cases.input.target) == len(temporal.history(*BEFORE_TEST).target)
    domain = "source" if name in ("cdmf", "conet") else "target"
    users = torch.from_numpy(np.unique(temporal.interactions(domain, Split.VALID).user))
    with torch.no_grad():
        without, with_them = (
            model.eval().scorer("target", history)(users) for history in (temporal.history(Split.TRAIN), cases.input)
        )
    assert (without != with_them).any(dim=1).float().mean() > 0.9


def test_itemknn_is_tested_on_all_earlier_events(temporal, temporal_folder, tmp_path):
    """Its cosines come from training rows, and its votes from validation rows too."""
    run = train("itemknn", temporal_folder, tmp_path / "run", neighbours=1000, shrinkage=0)
    learnt, read = (temporal.history(*splits).pooled(("target",)).toarray() for splits in ([Split.TRAIN], BEFORE_TEST))
    norms = np.sqrt(learnt.sum(0))
    cosines = learnt.T @ learnt / (np.outer(norms, norms) + 1e-6) * (1 - np.eye(len(norms)))
    lists = cdrec.load(run.path).recommend(as_evaluated=True)
    places = temporal.user_ids.get_indexer(lists["user"]), temporal.item_ids("target").get_indexer(lists["item"])
    np.testing.assert_allclose(lists["score"], (read @ cosines)[places], rtol=1e-4, atol=1e-5)


def test_under_a_random_split_no_model_reads_validation_events(small):
    cases = Cases.of(small, "target", Split.TEST)
    assert len(cases.input.target) == len(small.interactions("target", Split.TRAIN)) < len(cases.history.target)


@pytest.mark.parametrize(
    "options",
    [["--lr", 1, "--lr=2"], ["--pretrain", "--no-pretrain"], ["--data", "other"], ["--seed", 1, "--seed", 2]],
)
def test_a_repeated_option_is_refused(options, temporal_folder, tmp_path):
    assert "is given 2 times" in cli_error("train", "lightgcn", "--data", temporal_folder, "--out", tmp_path, *options)
