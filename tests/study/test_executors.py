"""Real worker processes, and a real Ray cluster on the loopback address."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import psutil
import pytest
from helpers import cli, cli_error
from studies import in_this_process, report_of, study, write

import cdrec
from cdrec.runs.recipe import shipped_recipes
from cdrec.study.plan import load_plan
from cdrec.study.runner import run_study
from cdrec.study.schedule import Tuning
from cdrec.workers import executors
from cdrec.workers.executors import Executor, allocate_workers
from cdrec.workers.tasks import perform

STUDY = """
    seeds = 2
    trials = 3
    negatives = []
    settings.epochs = 4
    [models]
    fragile = { recipe = "fragile.py", pretrain = true }
    cmf = {}
"""
# At the second epoch of a trial and of a run, the process leaves a file with its id, and meets its fate.
TRAP = """
import os, signal, time
from pathlib import Path

class GraphModel(GraphModel):
    def start_epoch(self, rng):
        self.epochs = getattr(self, "epochs", 0) + 1
        fate, mark = Path(__file__).with_name("fate"), Path(__file__).with_name(f"met-{SEED}")
        if self.epochs == 2 and fate.exists() and (fate.read_text() == "always" or not mark.exists()):
            mark.write_text(str(os.getpid()))
            time.sleep(300) if fate.read_text() == "hang" else os.kill(os.getpid(), signal.SIGKILL)

def train(trainer, settings, train=train):
    global SEED
    SEED = trainer.seed
    return train(trainer, settings)
"""
CLUSTER = """
import sys, ray
context = ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=10**8)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


def set_up(folder, fate=None):
    write(folder / "fragile.py", shipped_recipes()["lightgcn"].read_text() + TRAP)
    if fate:
        write(folder / "fate", fate)
    return write(folder / "study.toml", STUDY)


def command(folder, data, *options):
    arguments = ["study", folder / "study.toml", "--data", data, "--out", folder / "out", "--device", "cpu", *options]
    return [sys.executable, "-m", "cdrec", *map(str, arguments), "--threads", "1"]


def results(folder):
    out = folder / "out"
    report = report_of(out)
    files = [*out.glob("runs/*/*/*/ranks.parquet"), *out.glob("runs/*/*/*/*.safetensors")]
    assert len(files) == 8 and not report["failures"]
    return report["scores"], report["comparisons"], {path.relative_to(out): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def undisturbed(small_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    study(set_up(folder), folder / "out", "--data", small_folder, "--workers", 1, "--threads", 1)
    return results(folder)


@pytest.fixture
def cluster(tmp_path):
    """The address of a cluster that is bound to loopback, and the environment that keeps Ray off the network."""
    pytest.importorskip("ray")
    # Without this file, Ray asks the clouds' metadata addresses where it runs, even with usage reporting off.
    write(tmp_path / "ray_bootstrap_config.yaml", "{}")
    quiet = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], env=os.environ | quiet, **pipes) as head:
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address, os.environ | quiet


@pytest.mark.parametrize(
    ("devices", "workers", "threads", "expected"),
    [
        (["cpu"], None, None, (["cpu"] * 8, 1)),
        (["cpu"], 3, None, (["cpu"] * 3, 2)),
        (["cpu"], None, 4, (["cpu"] * 2, 4)),
        (["cuda:0", "cuda:1"], None, None, (["cuda:0", "cuda:1"], 4)),
        (["cuda:0", "cuda:1"], 4, None, (["cuda:0", "cuda:1"] * 2, 2)),
    ],
)
def test_eight_cores_and_the_gpus_are_shared_out(devices, workers, threads, expected):
    assert allocate_workers(devices, 8, workers, threads) == expected


def test_killed_local_workers_change_no_result(undisturbed, small_folder, tmp_path):
    study(set_up(tmp_path, "once"), tmp_path / "out", "--data", small_folder, "--workers", 2, "--threads", 1)
    assert len(list(tmp_path.glob("met-*"))) == 2
    assert results(tmp_path) == undisturbed


def test_a_task_that_always_kills_its_worker_fails_alone(small_folder, tmp_path):
    study(set_up(tmp_path, "always"), tmp_path / "out", "--data", small_folder, "--workers", 2, "--trials", 1)
    report = report_of(tmp_path / "out")
    assert [(row["model"], "died 3 times" in row["error"]) for row in report["failures"]] == [("fragile", True)]
    assert {row["model"] for row in report["scores"]} == {"cmf"}


def test_a_killed_study_leaves_no_worker_and_resumes(undisturbed, small_folder, tmp_path):
    set_up(tmp_path, "hang")
    write(tmp_path / "met-0", "")
    with subprocess.Popen(command(tmp_path, small_folder, "--workers", 1)) as process:
        while not ((mark := tmp_path / "met-1").exists() and mark.read_text()):
            assert process.poll() is None
            time.sleep(0.1)
        worker = psutil.Process(int(mark.read_text()))
        process.kill()
    for _ in range(300):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            break
        time.sleep(0.1)
    else:
        pytest.fail("the worker outlived its study")
    study(tmp_path / "study.toml", tmp_path / "out", "--data", small_folder, "--workers", 1, "--threads", 1)
    assert results(tmp_path) == undisturbed


def test_cdrec_starts_no_ray_cluster(small_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("ray"), "init", None)
    options = "--data", small_folder, "--out", tmp_path / "out", "--ray", "local"
    assert "joins a cluster that is running" in cli_error("study", set_up(tmp_path), *options)


def test_ray_gives_the_local_results_although_its_workers_are_killed(undisturbed, small_folder, cluster, tmp_path):
    address, environment = cluster
    set_up(tmp_path, "once")
    finished = subprocess.run(
        command(tmp_path, small_folder, "--ray", address), env=environment, capture_output=True, text=True
    )
    assert finished.returncode == 0 and "Ray cluster" in finished.stderr, finished.stderr
    assert len(list(tmp_path.glob("met-*"))) == 2
    assert results(tmp_path) == undisturbed

    tuning = "tune", "itemknn", "--data", small_folder, "--trials", 3
    sent = [sys.executable, "-m", "cdrec", *map(str, tuning), "--out", "tuned", "--ray", address]
    subprocess.run(sent, env=environment, cwd=tmp_path, check=True)
    cli(*tuning, "--out", tmp_path / "here")
    there, here = (json.loads((tmp_path / name / "tuning.json").read_text())["trials"] for name in ("tuned", "here"))
    assert [each | {"seconds": 0} for each in there] == [each | {"seconds": 0} for each in here]
    assert len(list(tmp_path.glob("tuned/logs/*"))) == 3


def test_advise_sends_every_run_to_the_cluster(small_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "ray_executor", in_this_process)
    advice = cdrec.advise(small_folder, out=tmp_path / "a", minutes=0.01, ray=True)
    assert len(list(tmp_path.glob("a/logs/*"))) == len(list(tmp_path.glob("a/runs/*"))) + 1 > 3
    assert advice.final.config["final"]


def test_a_trial_that_lacked_memory_fails_no_study_and_is_tried_once_at_each_start(small_folder, tmp_path):
    greedy = """
def train(trainer, settings, train=train):
    if settings.neighbours != Settings.neighbours and Path(__file__).with_name("short").exists():
        raise MemoryError
    return train(trainer, settings)
"""
    write(tmp_path / "greedy.py", shipped_recipes()["itemknn"].read_text() + "from pathlib import Path" + greedy)
    file = write(tmp_path / "study.toml", 'seeds = 1\ntrials = 2\n[models.mine]\nrecipe = "greedy.py"')
    short = write(tmp_path / "short", "")

    def tunings_and_states():
        tasks = []
        with ThreadPoolExecutor(1) as pool:
            here = Executor("", 1, lambda task: tasks.append(task) or pool.submit(perform, task, "cpu", 1))
            assert not run_study(load_plan(file, tmp_path / "out", [small_folder]), lambda: nullcontext(here)).failures
        (record,) = tmp_path.glob("out/tuning/*/*/tuning.json")
        states = [trial["state"] for trial in json.loads(record.read_text())["trials"]]
        return sum(isinstance(task, Tuning) for task in tasks), states

    assert tunings_and_states() == tunings_and_states() == (1, ["complete", "failed"])
    short.unlink()
    assert [tunings_and_states() for _ in range(2)] == [(1, ["complete"] * 2), (0, ["complete"] * 2)]
