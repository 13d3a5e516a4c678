"""Helpers for running studies."""

import json
import os
import shutil
from concurrent.futures import Future
from contextlib import contextmanager

import pytest
import torch
from click.testing import CliRunner
from filelock import FileLock
from reports import AWKWARD

from cdrec.cli.main import main
from cdrec.data.synthetic import World
from cdrec.runs.recipe import shipped_recipes
from cdrec.workers import executors
from cdrec.workers.executors import Executor
from cdrec.workers.tasks import perform

WHOLE = f"""
    title = '{AWKWARD}'
    reference = "PGPRec"
    rival = "SGL"
    seeds = 2
    trials = 2
    sampled_margin = 0.05
    settings = {{ epochs = 2, dim = 8 }}
    datasets.'{AWKWARD}' = {{ source = "source.csv", target = "target.csv", users = "shared", split_seeds = 2 }}
    [models]
    '{AWKWARD}' = {{ recipe = "popularity" }}
    SGL = {{ target_only = "SGL-SD" }}
    SGL-SD = {{ recipe = "sgl", pretrain = false }}
    PGPRec = {{ hard_prompts = 5, target_only = "SGL-SD", sweep = {{ hard_prompts = [1, 5], soft_prompts = [3] }} }}
    soft = {{ variant_of = "PGPRec", hard_prompts = 0 }}
"""


@contextmanager
def in_this_process(*_):
    """An executor that runs tasks in the test's process, which saves starting a worker."""

    def submit(task):
        future = Future()
        future.set_result(perform(task, "cpu", torch.get_num_threads()))
        return future

    yield Executor("this process", 1, submit)


def study(file, out, *options):
    arguments = ["study", file, "--out", out, "--device", "cpu", *options]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def report_of(out):
    return json.loads((out / "report" / "report.json").read_text())


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def raw_files(folder):
    source, target = World(users=120, items=150, tastes=4).events()
    source[~source["user"].isin(source["user"].unique()[:20])].to_csv(folder / "source.csv", index=False)
    target.to_csv(folder / "target.csv", index=False)
    shutil.copy(shipped_recipes()["bprmf"], folder / "mine.py")


def whole_study(base):
    """The folder of a finished study that has every kind of model, run once for all test modules and processes."""
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "whole-study"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"), pytest.MonkeyPatch.context() as patch:
        if not (folder / "out" / "report").exists():
            raw_files(folder)
            patch.setattr(executors, "local_executor", in_this_process)
            result = study(write(folder / "study.toml", WHOLE), folder / "out")
            assert result.exit_code == 0, result.stderr
    return folder / "out"
