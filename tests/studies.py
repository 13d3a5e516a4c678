"""Helpers for running studies."""

import json
from concurrent.futures import Future
from contextlib import contextmanager

import torch
from click.testing import CliRunner

from cdrec.cli.main import main
from cdrec.study.executors import Executor
from cdrec.study.tasks import perform


@contextmanager
def in_this_process(*_):
    """Saves starting a worker, where the executor is not what is tested."""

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
