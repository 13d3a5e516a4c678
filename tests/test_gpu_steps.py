"""What a GPU needs of a step. Its operations are checked on the CPU, and its results where there is a GPU."""

import pytest
import torch
from helpers import CPU, fit, reads_sequences
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cdrec.graph import backend
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph_model import GraphModel
from cdrec.models.lightgcn import LightGCN
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.training import loop, steps

BY_GRADIENT = [name for name in shipped_recipes() if name not in ("popularity", "itemknn", "walk", "ials")]
OF_FIXED_SHAPE = [name for name in BY_GRADIENT if not reads_sequences(name)]
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def without_dropout(name):
    return {"dropout": 0} if hasattr(Recipe.load(name).settings, "dropout") else {}


class Trace(TorchDispatchMode):
    """Also collects what would make the host wait: operations that read a value, or whose shape depends on one."""

    def __init__(self):
        super().__init__()
        self.operations, self.waits, self.on_host = [], set(), []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result, aten = function(*args, **kwargs or {}), torch.ops.aten
        self.operations.append([function, *(getattr(each, "shape", each) for each in tree_leaves((args, kwargs)))])
        if function.overloadpacket is aten.randint and not result.ndim:
            self.on_host.append(result)
        by_numbers = function is aten.index.Tensor and all(x is None or x.dtype != torch.bool for x in args[1])
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags)
        if waits and not by_numbers and not any(args[0].data_ptr() == each.data_ptr() for each in self.on_host):
            self.waits.add(function)
        return result


@pytest.mark.parametrize("name", OF_FIXED_SHAPE)
def test_a_step_waits_for_nothing_and_is_replayable_only_if_it_never_varies(name, small, monkeypatch):
    monkeypatch.setattr(backend, "kernel_for", lambda device: "torch-csr")
    traced = []

    def three_steps(model, sampler, optimizer, mean, rng, size, device):
        model.train().start_epoch(rng)
        traces = [Trace() for _ in range(3)]
        for trace, batch in zip(traces, sampler(rng, 16, device), strict=False):
            with trace:
                model.loss(batch).backward()
        traced.append((model, *traces[1:]))  # the first builds what is kept for the epoch
        return 1.0, 1

    monkeypatch.setattr(loop, "_run_epoch", three_steps)
    fit(name, small, epochs=1, **without_dropout(name))  # a GPU has torch's dropout
    assert traced
    for model, second, third in traced:
        assert not second.waits
        assert steps.is_replayable(model) == (second.operations == third.operations)


def test_a_users_own_model_or_part_is_not_replayed(small):
    class Mine(GraphModel):
        pass

    class MyEncoder(LightGCN):
        pass

    graph = InteractionGraph(small.history().target, CPU)
    models = (Mine, LightGCN), (GraphModel, MyEncoder), (GraphModel, LightGCN)
    assert [steps.is_replayable(model(graph, part(1), dim=2, l2=0)) for model, part in models] == [False, False, True]


@NEEDS_GPU
@pytest.mark.parametrize("name", sorted(set(OF_FIXED_SHAPE) - {"xsimgcl", "disencdr", "unicdr", "fusion"}))
def test_replayed_steps_give_the_cpus_losses(name, small):
    """Those models are left out whose steps draw numbers on the device."""
    options = {"epochs": 2, "batch_size": 64} | without_dropout(name)
    ours, theirs = (
        [
            epoch.loss
            for stage in fit(name, small, device=device, **options)[1].stages.values()
            for epoch in stage.epochs
        ]
        for device in (torch.device("cuda"), CPU)
    )
    assert ours == pytest.approx(theirs, rel=0.01)
