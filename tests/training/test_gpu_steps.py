"""What a GPU needs of a step. Its operations are checked on the CPU, and its results where there is a GPU."""

import pytest
import torch
from helpers import CPU, fit, reads_sequences
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cdrec.graph import backend
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.graph_model import GraphModel
from cdrec.models.graph.lightgcn import LightGCN
from cdrec.nn import softmax
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.training import loop, steps, trainer

WITHOUT_GRADIENTS = ("popularity", "frequency", "content", "itemknn", "walk", "ials", "ease", "gfcf", "rp3beta")
BY_GRADIENT = [name for name in shipped_recipes() if name not in WITHOUT_GRADIENTS]
OF_FIXED_SHAPE = [name for name in BY_GRADIENT if not reads_sequences(name)]
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def without_dropout(name):
    return {"dropout": 0} if hasattr(Recipe.load(name).settings, "dropout") else {}


class Trace(TorchDispatchMode):
    """Also collects what would make the host wait: operations that read a value, or whose shape depends on one."""

    def __init__(self):
        super().__init__()
        self.operations = []
        self.waits = set()
        self.on_host = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        aten = torch.ops.aten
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

    def three_steps(step, sampler, optimizer, mean, rng, size, device):
        model = step.model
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


class Placement(TorchDispatchMode):
    """With the meta device standing in for a GPU, which fails on any attempt to read a value from it."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor) and each.ndim]
        assert len({each.device for each in tensors}) <= 1, f"{function} mixes devices"
        result = function(*args, **kwargs or {})
        if function is torch.ops.aten._to_copy.default and result.device != args[0].device:
            assert kwargs.get("non_blocking"), "a copy waits for the device"
        return result


@pytest.mark.parametrize("options", [{}, {"sampled_softmax": 9}])
@pytest.mark.parametrize("name", sorted(set(BY_GRADIENT) - set(OF_FIXED_SHAPE)))
def test_a_step_of_a_sequence_model_keeps_its_shapes_on_the_host(name, options, small, monkeypatch):
    def one_step(model, sampler, settings, stop_on, rng, device, *rest):
        with Placement():
            model.train().loss(next(sampler(rng, 16, device))).backward()
        raise StopIteration(sum(each.grad is not None and each.grad.is_meta for each in model.parameters()))

    monkeypatch.setattr(backend, "kernel_for", lambda device: "torch-csr")
    monkeypatch.setattr(Adjacency, "_sum", lambda edges, x: x.new_empty(len(edges.degree), x.shape[1]))
    monkeypatch.setitem(softmax._BLOCK, "meta", 1 << 22)
    monkeypatch.setattr(trainer, "run_stage", one_step)
    with pytest.raises(StopIteration) as gradients:
        fit(name, small, device=torch.device("meta"), **options)
    assert gradients.value.value > 5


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
