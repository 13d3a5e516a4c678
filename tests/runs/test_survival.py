"""Runs outlast interruptions, other processes, moves and damage."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import cli, cli_error, cli_json, planted_dataset, train

from cdrec.data.dataset import Dataset
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError, WriteError
from cdrec.folders import new_folder, replaced_folder, unfinished_folder
from cdrec.report.render import PARTS
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.runs.stored import Run
from cdrec.training import checkpoints, loop, trainer
from cdrec.tuning.search import tune
from cdrec.tuning.trials import Search

POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


@pytest.fixture
def stop_after_every_save(monkeypatch):
    write = checkpoints.write_tensors

    def write_and_stop(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    def start():
        monkeypatch.setattr(checkpoints, "_LEAST_SECONDS_APART", 0)
        monkeypatch.setattr(checkpoints, "write_tensors", write_and_stop)

    return start


def assert_same_run(run, unbroken):
    assert run.config["weights"] == unbroken.config["weights"]
    assert run.test.ranks.equals(unbroken.test.ranks)
    assert run.config["labels"] == unbroken.config["labels"]
    for key in ("valid", "diagnostics", "parameters", "best_epoch"):
        assert run.metrics.get(key) == unbroken.metrics.get(key)
    ours, theirs = ([epoch | {"seconds": 0} for epoch in each.epochs()] for each in (run, unbroken))
    assert ours == theirs


@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in shipped_recipes()), *((name, {"refit": True}) for name in ("pgprec", "walk"))],
)
def test_a_run_that_stops_after_every_save_ends_like_an_unbroken_one(
    name, options, run_of, small_folder, tmp_path, stop_after_every_save, monkeypatch
):
    unbroken = run_of(name, **options)
    epochs = []
    run_epoch = loop._run_epoch
    monkeypatch.setattr(loop, "_run_epoch", lambda *arguments: epochs.append(1) or run_epoch(*arguments))
    stop_after_every_save()
    for stops in range(40):
        try:
            run = train(name, small_folder, tmp_path / "run", epochs=3, **options)
            break
        except KeyboardInterrupt:
            assert "is unfinished" in cli_error("evaluate", tmp_path / "run"), stops
    assert_same_run(run, unbroken)
    assert stops >= len(epochs) and (options or len(epochs) == len(run.epochs()))  # no epoch was trained twice
    assert not list(run.path.glob(".*"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny") / "data"
    planted_dataset(World(users=40, items=30, tastes=2)).save(folder)
    return folder


def crash_everywhere(fault, folder, *command):
    script = [sys.executable, Path(__file__).parents[1] / "crashes.py", fault, folder, *map(str, command)]
    done = subprocess.run(script, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr[-3000:]
    return sorted(folder.glob("[0-9]*"), key=lambda out: int(out.name)), done.stderr


@POSIX
@pytest.mark.parametrize(
    ("fault", "message"), [("kill", "resuming"), ("interrupt", "same command resumes"), ("full", "No space left")]
)
def test_a_fault_at_any_write_is_survived(fault, message, tiny, tmp_path):
    (*broken, unbroken), log = crash_everywhere(
        fault, tmp_path, "train", "bprmf", "--data", tiny, "--epochs", 2, "--dim", 4, "--device", "cpu"
    )
    assert len(broken) > 15 and message in log
    for out in broken:
        assert_same_run(Run.load(out), Run.load(unbroken))


@POSIX
@pytest.mark.parametrize("into_empty_folders", [False, True])
def test_prepare_survives_a_kill_at_any_write(into_empty_folders, tmp_path):
    files = [tmp_path / f"{name}.csv" for name in ("source", "target")]
    for events, file in zip(World(users=40, items=30, tastes=2).events(), files, strict=True):
        events.to_csv(file, index=False)
    for number in range(1, 100 * into_empty_folders):
        (tmp_path / str(number)).mkdir()
    outs, _ = crash_everywhere("kill", tmp_path, "prepare", "--source", files[0], "--target", files[1])
    fingerprints = [Dataset.load(out).fingerprint for out in outs if any(out.iterdir())]
    assert len(fingerprints) > 8 and len(set(fingerprints)) == 1
    assert not list(tmp_path.glob(".*"))


@POSIX
def test_a_write_that_the_system_cuts_short(small_folder, run_of, tmp_path):
    command = ["train", "cmf", "--data", small_folder, "--epochs", 3, "--device", "cpu", "--out", tmp_path / "run"]
    limited = ["sh", "-c", 'ulimit -f 40; exec "$@"', "sh", sys.executable, "-B", "-m", "cdrec", *map(str, command)]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert done.returncode == 1 and "Cannot write" in done.stderr and "Traceback" not in done.stderr
    cli(*command)
    assert_same_run(Run.load(tmp_path / "run"), run_of("cmf"))


def test_a_full_disk_is_not_recorded_as_a_failed_trial(tiny, tmp_path, monkeypatch):
    def full(*arguments):
        raise WriteError("No space left")

    monkeypatch.setattr(trainer, "put_stage", full)
    with pytest.raises(WriteError):
        tune(
            Search(Recipe.load("sgl"), {"epochs": 1}, {"dim": [4, 8]}),
            tiny,
            tmp_path,
            2,
            "cpu",
            tmp_path / "stage_cache",
        )
    assert not (tmp_path / "tuning.json").exists()


def test_an_unfinished_run_moves_and_is_kept_from_other_commands(
    run_of, small_folder, tmp_path, stop_after_every_save, monkeypatch
):
    unbroken = run_of("cmf")
    out = tmp_path / "run"
    stop_after_every_save()
    with pytest.raises(KeyboardInterrupt):
        train("cmf", small_folder, out, epochs=3)
    monkeypatch.undo()
    assert "differs in lr" in cli_error("train", "cmf", "--data", small_folder, "--out", out, "--epochs", 3, "--lr", 1)
    assert "already exists" in cli_error("compare", unbroken.path, "--reference", unbroken.path, "--out", out)
    data = Path(shutil.copytree(small_folder, tmp_path / "data"))
    assert_same_run(train("cmf", data, out.rename(tmp_path / "moved"), epochs=3), unbroken)


def test_a_diverged_run_frees_its_folder(small_folder, tmp_path):
    command = ["train", "lightgcn", "--pretrain", "--data", small_folder, "--epochs", 3, "--out", tmp_path / "run"]
    assert "lower --lr" in cli_error(*command, "--lr", 1e30)
    cli(*command)


def test_two_writers_cannot_share_a_folder(small_folder, tmp_path):
    with unfinished_folder(tmp_path / "run"):
        assert "Another process" in cli_error("train", "popularity", "--data", small_folder, "--out", tmp_path / "run")
    with pytest.raises(CdrecError), new_folder(tmp_path / "out") as slower:
        (slower / "slower").touch()
        with new_folder(tmp_path / "out") as quicker:
            (quicker / "quicker").touch()
    assert [each.name for each in tmp_path.rglob("*")] == ["out", "quicker"]


def test_runs_and_datasets_move(tiny, tmp_path):
    here = tmp_path / "here"
    there = tmp_path / "there"
    train("bprmf", Path(shutil.copytree(tiny, here / "data")), here / "runs" / "run", epochs=1)
    before = cli_json("evaluate", here / "runs" / "run", "--negatives", 5)
    run = here.rename(there) / "runs" / "run"
    assert cli_json("evaluate", run, "--negatives", 5) == before
    planted_dataset(World(users=40, items=30, tastes=2), seed=1).save(tmp_path / "other")
    assert "is not the dataset" in cli_error("evaluate", run, "--negatives", 5, "--data", tmp_path / "other")


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[60 if file.suffix == ".parquet" else len(content) // 2] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "gone": Path.unlink,
    "emptied": lambda file: (
        pd.DataFrame({"a": [1]}).to_parquet(file)
        if file.suffix == ".parquet"
        else file.write_text('{"format_version": 1}')
    ),
}


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        *(
            (name, damage)
            for name in ("config.json", "metrics.json", "ranks.parquet", "weights.safetensors")
            for damage in DAMAGE.values()
        ),
        ("ranks.parquet", flip_a_bit),
        ("weights.safetensors", flip_a_bit),
    ],
)
def test_a_damaged_file_is_refused_by_name(name, damage, run_of, tmp_path):
    run = Path(shutil.copytree(run_of("cmf").path, tmp_path / "run"))
    damage(run / name)
    assert name in cli_error("evaluate", run, "--negatives", 5)


def test_a_damaged_encoder_and_a_newer_run_are_refused(run_of, small_folder, tmp_path):
    run = Path(shutil.copytree(run_of("sgl").path, tmp_path / "run"))
    flip_a_bit(run / "weights.safetensors")
    assert "checksum" in cli_error(
        "train", "sgl", "--pretrained", run, "--data", small_folder, "--out", tmp_path / "new"
    )
    (run / "config.json").write_text(json.dumps(run_of("sgl").config | {"format_version": 99}))
    assert "run format 99" in cli_error("evaluate", run)


def test_a_crashs_leftovers_do_not_expose_a_users_files(tiny, tmp_path):
    for folder, name in ((tmp_path / "a", "source.parquet"), (tmp_path / "b", ".thesis.partial")):
        (folder / ".unfinished").mkdir(parents=True)
        (folder / name).write_text("mine")
        with pytest.raises(CdrecError, match="already exists"):
            Dataset.load(tiny).save(folder)
        assert (folder / name).read_text() == "mine"


def test_a_replaced_report_keeps_what_the_user_added(tmp_path):
    for names in (("1.pdf", "2.pdf", "mine.pdf"), ("1.pdf",)):
        with replaced_folder(tmp_path / "report", PARTS) as scratch:
            (scratch / "figures").mkdir()
            for name in names:
                (scratch / "figures" / name).touch()
    assert sorted(file.name for file in tmp_path.rglob("*.*")) == ["1.pdf", "mine.pdf"]
