import json
import shlex
from concurrent.futures import Future
from dataclasses import replace

import pytest
import torch
from helpers import cli, cli_error
from studies import in_this_process

from cdrec.errors import CdrecError
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.runs.stored import Run
from cdrec.training.memory import memory_advice
from cdrec.training.search import Range
from cdrec.tuning import trials as tuning
from cdrec.tuning.search import tune as run_search
from cdrec.tuning.spaces import search_space
from cdrec.workers.executors import Executor


def tune(data, out, *options, model="lightgcn", trials=4):
    epochs = () if "--epochs" in options else ("--epochs", 4)
    printed = cli("tune", model, "--data", data, "--out", out, "--trials", trials, *epochs, "--device", "cpu", *options)
    found = json.loads((out / "tuning.json").read_text())["trials"]
    return [trial | {"seconds": None} for trial in found], printed


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_space_holds_the_recipes_defaults(name):
    recipe = Recipe.load(name)
    space = search_space(recipe, {}, {})
    assert bool(space) == (name not in ("popularity", "content"))
    assert tuning.Search(recipe, {}, space).to_optuna(vars(recipe.settings())).keys() == space.keys()


def test_the_printed_command_trains_the_best_trial(small_folder, tmp_path):
    trials, printed = tune(
        small_folder, tmp_path / "tuning", "--layers", 1, "--search", "dim=8,16", "--search", "lr=0.01:0.1:log"
    )
    assert trials[0]["settings"]["l2"] == Recipe.load("lightgcn").settings().l2
    assert all(
        trial["settings"].keys() == {"lr", "l2", "dim"} and 0.01 <= trial["settings"]["lr"] <= 0.1 for trial in trials
    )
    arguments = shlex.split(printed.rpartition("cdrec ")[2])
    cli(*[tmp_path / "run" if each == "RUN" else each for each in arguments], "--device", "cpu")
    run = Run.load(tmp_path / "run")
    assert run.config["settings"]["layers"] == 1
    assert run.metrics["valid"]["ndcg@10"] == pytest.approx(max(trial["score"] for trial in trials))


def test_test_rows_change_no_trial(small, small_folder, tmp_path):
    events = small.events["target"]
    replace(small, events=small.events | {"target": events[events["split"] != "test"]}).save(tmp_path / "data")
    assert tune(small_folder, tmp_path / "a")[0] == tune(tmp_path / "data", tmp_path / "b")[0]


def test_a_resumed_search_is_the_unbroken_one(small_folder, tmp_path):
    tune(small_folder, tmp_path / "a", trials=6)
    assert tune(small_folder, tmp_path / "a", trials=8)[0] == tune(small_folder, tmp_path / "b", trials=8)[0]
    assert "another search" in cli_error("tune", "lightgcn", "--data", small_folder, "--out", tmp_path / "a")


def test_a_damaged_trial_is_refused_by_name(small_folder, tmp_path):
    tune(small_folder, tmp_path / "tuning", trials=1)
    file = tmp_path / "tuning" / "tuning.json"
    record = json.loads(file.read_text())
    del record["trials"][0]["curve"]
    file.write_text(json.dumps(record))
    message = cli_error("tune", "lightgcn", "--data", small_folder, "--out", file.parent, "--epochs", 4)
    assert "tuning.json is missing or damaged: it lacks 0.curve" in message


def test_a_hopeless_trial_is_pruned_and_a_diverging_one_fails_alone(small_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_UNPRUNED_EPOCHS", 2)
    rates = iter([0.03, 0.04, 0.05, 1e-9, 1e30])
    ask = tuning._ask
    monkeypatch.setattr(tuning, "_ask", lambda *known: (ask(*known)[0], {"lr": next(rates)}))
    fixed = ("--l2", 0.003, "--layers", 1, "--epochs", 30, "--patience", 30, "--search", "lr=1e-9:1e30:log")
    trials, _ = tune(small_folder, tmp_path / "tuning", *fixed, trials=5)
    assert [trial["state"] for trial in trials] == ["complete"] * 3 + ["pruned", "failed"]
    assert len(trials[3]["curve"]) < 30 == len(trials[0]["curve"])


def test_a_failing_gpu_or_a_lack_of_memory_uses_up_no_trial(small_folder, tmp_path, monkeypatch):
    faults = [None, torch.OutOfMemoryError(), None, torch.AcceleratorError("CUDA error: launch failed"), None, None]

    @memory_advice()
    def score(recipe, settings, *_):
        if fault := faults.pop(0):
            raise fault
        return settings.lr

    monkeypatch.setattr(tuning, "validation_score", score)
    command = "tune", "lightgcn", "--data", small_folder, "--out", tmp_path / "tuning", "--epochs", 4
    assert "The GPU failed: CUDA error: launch failed" in cli_error(*command)
    before = json.loads((tmp_path / "tuning/tuning.json").read_text())["trials"]
    assert [trial["state"] for trial in before] == ["complete", "failed", "complete"]
    after, _ = tune(small_folder, tmp_path / "tuning", trials=4)
    assert [trial["state"] for trial in after] == ["complete"] * 4 and not faults
    assert [trial["settings"] for trial in after[:3]] == [trial["settings"] for trial in before]


def test_no_trial_repeats_while_settings_are_left(small_folder, tmp_path):
    options = "--shrinkage", 0, "--search", "neighbours=1,2,3,4,5,6,7"
    trials, _ = tune(small_folder, tmp_path / "tuning", *options, model="itemknn", trials=7)
    assert sorted(trial["settings"]["neighbours"] for trial in trials) == [1, 2, 3, 4, 5, 6, 7]


def test_whole_numbers_and_widths_can_be_searched():
    changes = {"Dim": {"low": "8", "high": "32"}, "hidden": ["8,4", [4]]}
    assert search_space(Recipe.load("ncf"), {"lr": 0.1, "l2": 0}, changes) == {
        "hidden": [(8, 4), (4,)],
        "dim": Range(8, 32),
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--search", "layer=1,2"], "Did you mean 'layers'"),
        (["--search", "lr=0.1:0.01"], "must rise"),
        (["--search", "lr=0:1:log"], "above 0"),
        (["--search", "layers=1,99"], "at most 64"),
        (["--search", "layers=1.5,2"], "cannot be '1.5'"),
        (["--search", "layers"], "list of choices"),
        (["--search", "lr=0.1,0.2", "--lr", 0.1], "both fixed and searched"),
        (["--lr", 0.1, "--l2", 0, "--layers", 1], "no setting left"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_written(small_folder, tmp_path, options, cause):
    assert cause in cli_error("tune", "lightgcn", "--data", small_folder, "--out", tmp_path / "tuning", *options)
    assert not (tmp_path / "tuning").exists()


def test_trials_in_rounds_do_not_repeat_and_resume_as_if_unbroken(small_folder, tmp_path):
    search = tuning.Search(Recipe.load("itemknn"), {"shrinkage": 0}, {"neighbours": [1, 2, 3, 4, 5, 6, 7]})

    def tried(out, count):
        with in_this_process() as executor:
            found = run_search(search, small_folder, tmp_path / out, count, "cpu", tmp_path, replace(executor, slots=3))
        return [(each["number"], each["settings"]["neighbours"], each["score"]) for each in found]

    tried("broken", 4)
    numbers, settings, _ = zip(*(whole := tried("whole", 7)), strict=True)
    assert tried("broken", 7) == whole and list(numbers) == sorted(settings) == [1, 2, 3, 4, 5, 6, 7]


def test_a_fault_of_a_worker_stops_the_search_and_uses_up_no_trial(small_folder, tmp_path):
    lost = Future()
    lost.set_exception(ConnectionError("gone"))
    search = tuning.Search(Recipe.load("itemknn"), {}, {"neighbours": [1, 2]})
    with pytest.raises(CdrecError, match="Trial 1 could not be run: Its worker was lost: gone"):
        run_search(search, small_folder, tmp_path, 2, "cpu", tmp_path, Executor("", 2, lambda task: lost))
    assert not (tmp_path / "tuning.json").exists()
