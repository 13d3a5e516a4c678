"""What guards a run against a GPU that fails, tried on stand-ins."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import cli_error, fit

from cdrec.errors import DeviceError
from cdrec.runs.recipe import shipped_recipes
from cdrec.training import loop, steps
from cdrec.training.device import choose_device


def faults_on_stand_in(*arguments):
    script = [sys.executable, Path(__file__).parents[1] / "stand_in_device.py", *arguments]
    done = subprocess.run(script, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def test_no_recipe_mixes_devices_and_each_scores_as_on_the_cpu():
    assert faults_on_stand_in() == dict.fromkeys(shipped_recipes())


def test_a_wrong_kernel_is_found_before_training_or_else_by_the_scores():
    faults = faults_on_stand_in("softplus,mm", "bprmf", "ials", "popularity")
    assert "aten.softplus.default gives other results" in faults["bprmf"]
    assert "scores differ" in faults["ials"] and faults["popularity"] is None


@pytest.fixture
def two_gpus(monkeypatch):
    """The devices that were made current. Kernels run on the CPU."""
    current = []
    ones = torch.ones
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch, "ones", lambda size, device: ones(size))
    return current


def test_a_working_gpu_is_taken_and_a_numbered_one_made_current(two_gpus):
    assert choose_device().type == "cuda" and not two_gpus
    assert [choose_device("CUDA:1")] == two_gpus == [torch.device("cuda:1")]
    assert "This machine has: cpu, cuda, cuda:0, cuda:1" in cli_error("doctor", "--device", "cuda:2")


def test_a_gpu_without_kernels_is_passed_over(two_gpus, monkeypatch, caplog):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, ...")

    monkeypatch.setattr(torch, "ones", fail)
    assert choose_device().type == "cpu" and "no kernel image is available." in caplog.text
    assert "no kernel image is available. Use --device cpu" in cli_error("doctor", "--gpu")


@pytest.fixture
def captures(monkeypatch):
    """A stand-in for CUDA graphs, which counts how often one is made and replayed."""

    class Captured:
        made = replayed = 0
        fault = None

        def __init__(self, model, batch, device):
            if Captured.fault == "capture":
                raise RuntimeError("operation not permitted when stream is capturing")
            Captured.made += 1
            self.model = model

        def is_faithful(self, model):
            return Captured.fault != "replay"

        def replay(self, batch):
            Captured.replayed += 1
            (loss := self.model.loss(batch)).backward()
            return loss.detach()

    def capturing(model, device):
        made = steps.Steps(model, device)
        made._captures = True
        return made

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2**30, 2**31))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 2**20)
    monkeypatch.setattr(steps, "_Captured", Captured)
    monkeypatch.setattr(loop, "Steps", capturing)
    return Captured


@pytest.mark.parametrize(("name", "options", "made"), [("bprmf", {}, 1), ("sgl", {"pretrain": False}, 3)])
def test_a_step_is_captured_again_only_where_an_epoch_has_new_graphs(name, options, made, small, captures):
    (stage,) = fit(name, small, epochs=3, batch_size=128, **options)[1].stages.values()
    # An epoch's last batch is shorter, and three steps come before a capture.
    assert (captures.made, captures.replayed) == (made, sum(epoch.steps - 1 for epoch in stage.epochs) - 3 * made)


def test_a_failed_capture_stops_and_a_wrong_replay_is_not_used(small, captures):
    captures.fault = "capture"
    with pytest.raises(DeviceError, match="CDREC_CUDA_GRAPHS=0"):
        fit("bprmf", small, epochs=1, batch_size=128)
    captures.fault = "replay"
    fit("bprmf", small, epochs=2, batch_size=128)
    assert (captures.made, captures.replayed) == (1, 0)
