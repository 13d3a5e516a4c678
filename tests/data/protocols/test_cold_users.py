"""The cold-user split, and what each model does with it."""

import numpy as np
import pytest
import torch
from helpers import cli_error, fit, planted_dataset

from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError
from cdrec.runs.recipe import Recipe, shipped_recipes

WORLD = World(users=120, items=80, tastes=4)
REFUSING = ("xsimgcl", "clfm", "natr")
WITH_THE_SOURCE = {name: {"use_source": True} for name in ("itemknn", "bprmf", "ials", "ease", "gfcf", "rp3beta")} | {
    name: {"pretrain": True} for name in ("lightgcn", "ngcf")
}


@pytest.fixture(scope="module")
def cold(tmp_path_factory):
    dataset = planted_dataset(WORLD, absent=10, split="cold-user", described=True)
    folder = tmp_path_factory.mktemp("cold") / "data"
    dataset.save(folder)
    return dataset, folder


def test_held_out_users_keep_their_source_rows_and_no_target_row(cold):
    dataset, _ = cold
    train, valid, test = (set(dataset.interactions("target", split).user) for split in list(Split)[:3])
    assert (len(train), len(valid), len(test), len(train | valid | test)) == (90, 10, 10, 110)
    assert (dataset.events["source"]["split"] == "train").all()
    assert valid | test <= set(dataset.interactions("source").user)
    more = planted_dataset(WORLD, absent=10, split="cold-user", cold_share=0.5)
    assert len(set(more.interactions("target", Split.TEST).user)) == 25


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cold_share": 1.0}, "between 0 and 1"),
        ({"cold_share": 0.001}, "no valid rows"),
        ({"split_source": True}, "no --split-source"),
    ],
)
def test_impossible_settings(settings, message):
    with pytest.raises(CdrecError, match=message):
        planted_dataset(WORLD, split="cold-user", **settings)


@pytest.mark.parametrize("name", [*WITH_THE_SOURCE, *REFUSING])
def test_a_model_of_the_target_alone_refuses(name, cold, tmp_path):
    message = cli_error("train", name, "--data", cold[1], "--out", tmp_path / "run")
    assert "from the target alone" in message and not (tmp_path / "run").exists()
    assert all(f"--{key.replace('_', '-')}" in message for key in WITH_THE_SOURCE.get(name, {}))


@pytest.mark.parametrize("name", sorted(shipped_recipes().keys() - {*REFUSING, "popularity", "frequency"}))
def test_every_other_model_gives_new_users_rankings_of_their_own(name, cold):
    dataset = cold[0]
    options = WITH_THE_SOURCE.get(name, {})
    assert Recipe.load(name).settings(**options).serves_new_users
    model, trainer = fit(name, dataset, epochs=1, **options)
    users = torch.from_numpy(np.unique(dataset.interactions("target", Split.TEST).user))
    with torch.no_grad():
        orders = model.eval().scorer("target", trainer.history)(users).argsort(1)
    assert len(orders.unique(dim=0)) > len(users) / 2


def test_given_source_cases_are_refused():
    source, target = WORLD.events()
    with pytest.raises(CdrecError, match="--source-test"):
        prepare(Inputs(source[20:], target, source_test=source[:20]), PrepareSettings(split="cold-user"))
