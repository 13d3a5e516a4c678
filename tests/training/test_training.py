import json
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import CPU, cli, cli_error, cli_json, fit, train

from cdrec.data.split import Split
from cdrec.errors import CdrecError
from cdrec.runs.execute import learnt_splits, new_trainer
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.runs.stored import Run
from cdrec.training import loop
from cdrec.training.averaging import WeightMean
from cdrec.training.settings import SequenceSettings, TrainingSettings
from cdrec.training.stage import Epoch, Stage
from cdrec.training.weights import load_weights

LAST_ITEM_RECIPE = '''
"""A sequence model without gradients, whose score is no dot product."""
import numpy as np
import torch
from cdrec.models.base import Model
from cdrec.training.settings import TrainingSettings as Settings

class Follows(Model):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def scorer(self, domain, history):
        rows = history[domain]
        last = torch.from_numpy(rows.item[np.cumsum(rows.user_degree) - 1])
        return lambda users: self.counts[last[users]]

def train(trainer, settings):
    def count():
        rows = trainer.history.target
        counts, same_user = np.zeros((rows.n_items, rows.n_items)), np.diff(rows.user) == 0
        np.add.at(counts, (rows.item[:-1][same_user], rows.item[1:][same_user]), 1)
        return {"counts": torch.from_numpy(counts)}
    return Follows(trainer.remember("count", count)["counts"])
'''


def test_early_stopping_keeps_the_best_weights(small_folder, tmp_path):
    run = train("lightgcn", small_folder, tmp_path / "run", lr=0.1, patience=3)
    scores = [epoch["valid"] for epoch in json.loads((run.path / "history.json").read_text())["epochs"]]
    assert run.metrics["valid"]["ndcg@10"] == pytest.approx(max(scores))
    assert scores[-1] < max(scores)
    assert run.metrics["epochs"] == len(scores) == scores.index(max(scores)) + 1 + 3


def test_refit_trains_on_validation_rows_for_the_chosen_epochs(small, small_folder, tmp_path):
    plain = train("sgl", small_folder, tmp_path / "plain", epochs=6, lr=0.1)
    refit = train("sgl", small_folder, tmp_path / "refit", refit=True, epochs=6, lr=0.1)
    assert refit.metrics["valid"] == plain.metrics["valid"]
    assert not refit.test.ranks.equals(plain.test.ranks)
    trainer = new_trainer("sgl", small, 0, CPU, learnt_splits(refit=True, final=False), validates=False)
    assert len(trainer.history.target) == len(small.interactions("target", Split.TRAIN, Split.VALID))
    trainer.refit_epochs = {name: stage["best_epoch"] for name, stage in plain.metrics["stages"].items()}
    recipe = Recipe.load("sgl")
    recipe.train(trainer, recipe.settings(epochs=6, lr=0.1))
    assert {name: len(stage.epochs) for name, stage in trainer.stages.items()} == trainer.refit_epochs
    torch.testing.assert_close(load_weights(refit.path), trainer.weights, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["lightgcn", "sgl"])
def test_fine_tuning_starts_from_the_pretrained_rows_of_source_users(name, small):
    model, trainer = fit(name, small, epochs=2, pretrain=True, lr=0)
    copied = (model.users == trainer.weights["pretrain"]["table"][: len(small.users)]).all(1)
    assert copied.tolist() == (trainer.history.source.user_degree > 0).tolist()
    assert list(fit(name, small, epochs=1, pretrain=False)[1].stages) == ["train"]


def test_divergence_stops_with_advice(small):
    with pytest.raises(CdrecError, match="lower --lr"):
        fit("cmf", small, lr=1e30)


def test_a_sequence_model_without_gradients_fits_the_contract(tmp_path):
    """Items follow one another in a ring, so the test item follows the validation item, not the last training item."""
    rows = [f"u{user},i{(user + step) % 30},{10**9 + step}" for user in range(60) for step in range(6)]
    (tmp_path / "target.csv").write_text("\n".join(["user,item,time", *rows]))
    (tmp_path / "source.csv").write_text(
        "\n".join(["user,item,time", *(f"u{user},s{user % 7},5" for user in range(60))])
    )
    (tmp_path / "follows.py").write_text(LAST_ITEM_RECIPE)
    data = tmp_path / "data"
    run = tmp_path / "run"
    cli(
        "prepare",
        "--source",
        tmp_path / "source.csv",
        "--target",
        tmp_path / "target.csv",
        "--split",
        "leave-one-out",
        "--out",
        data,
    )
    cli("train", tmp_path / "follows.py", "--data", data, "--out", run)
    assert cli_json("evaluate", run)["hr@1"] == 1
    assert "--recipe" in cli_error("evaluate", run, "--negatives", 5)
    assert cli_json("evaluate", run, "--negatives", 5, "--recipe", tmp_path / "follows.py")["hr@1"] == 1


def test_a_copied_recipe_runs_from_any_folder(run_of, small_folder, tmp_path):
    shutil.copy(shipped_recipes()["cmf"], tmp_path / "mine.py")
    cli(
        "train",
        tmp_path / "mine.py",
        "--data",
        small_folder,
        "--out",
        tmp_path / "run",
        "--epochs",
        3,
        "--device",
        "cpu",
    )
    run = Run.load(tmp_path / "run")
    assert run.config["model"] == "mine"
    assert run.test.ranks.equals(run_of("cmf").test.ranks)


def test_a_weight_mean_stands_in_and_training_goes_on_from_the_last_weights():
    weight = torch.zeros(2, requires_grad=True)
    mean = WeightMean([weight])
    for step in range(10):
        weight.data.fill_(step)
        mean.after_step()
    with mean.in_place():
        assert weight.tolist() == [4, 4]  # of steps 0, 4 and 8
    assert weight.tolist() == [9, 9]


def test_settings_that_are_no_dataclass_are_refused(tmp_path):
    (tmp_path / "mine.py").write_text(shipped_recipes()["cmf"].read_text().replace("@dataclass(frozen=True)", ""))
    assert "its fields are ignored" in cli_error("train", tmp_path / "mine.py", "--help")


@pytest.mark.skipif(sys.platform != "linux", reason="torch has huge pages on Linux alone")
def test_large_data_gets_huge_pages_before_torch_makes_a_tensor(small_folder, tmp_path):
    program = """
import sys, torch, cdrec, cdrec.training.device
cdrec.training.device._MANY_NODES = 0
cdrec.train("popularity", sys.argv[1], out=sys.argv[2], device="cpu")
print({tensor.data_ptr() % 4096 for tensor in [torch.empty(1 << 20) for _ in range(4)]})
"""
    done = subprocess.run([sys.executable, "-c", program, small_folder, tmp_path], capture_output=True, text=True)
    assert done.stdout == "{0}\n", done.stderr  # with them, torch aligns its tensors to pages


@pytest.mark.parametrize(
    ("settings", "steps", "epochs"),
    [
        (SequenceSettings(), 200, 4),
        (SequenceSettings(), 30, 11),
        (SequenceSettings(patience=3), 30, 4),
        (TrainingSettings(), 200, 11),
    ],
)
def test_patience_lasts_300_steps_unless_it_is_set(settings, steps, epochs):
    stage = Stage(0, best_epoch=1)
    while not loop._has_ended(stage, settings):
        stage.epochs.append(Epoch(len(stage.epochs) + 1, 1, 0, steps, 1))
    assert len(stage.epochs) == epochs
