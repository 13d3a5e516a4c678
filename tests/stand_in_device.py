"""A stand-in for a GPU: its tensors hold CPU values, and fail wherever CUDA's would beside a CPU tensor.

Registering it changes torch for good, so this is a script. It prints, as JSON, the fault of each model on it.
Its optional arguments are the operations that give wrong results there, joined by commas, and then the models.
"""

import json
import logging
import sys
from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from cdrec.graph import backend
from cdrec.graph.adjacency import Adjacency
from cdrec.runs import device_check
from cdrec.runs.recipe import Recipe, shipped_recipes

aten = torch.ops.aten
_setup_privateuseone_for_python_backend("card")
CARD = torch.device("card", 0)
TAKE_CPU_INDICES = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
BROKEN = sys.argv[1].split(",") if sys.argv[1:] else []


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        shape = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        made = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=CARD, **shape)
        made.held = values
        return made

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return run(function, args, kwargs or {})

    def tolist(self):
        return self.held.tolist()


def run(function, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    on_card = {id(each.held): each for each in tensors if isinstance(each, OnCard)}
    named = kwargs.get("device")
    if not on_card and not (named and named.type == "card"):
        return function(*args, **kwargs)
    on_cpu = [each for each in tensors if each.is_cpu and each.ndim]
    if function.overloadpacket in TAKE_CPU_INDICES and not args[0].is_cpu:
        on_cpu = [each for each in on_cpu if not any(each is index for index in args[1])]
    if on_card and on_cpu and function is not aten.copy_.default:
        raise RuntimeError(f"{function} mixes devices")
    plain, options = tree_map_only(OnCard, lambda each: each.held, (args, kwargs))
    result = function(*plain, **options | ({"device": torch.device("cpu")} if named else {}))
    if function.overloadpacket.__name__ in BROKEN:
        result = result * 1.1
    if (named and named.type == "cpu") or (function is aten.copy_.default and args[0].is_cpu):
        return result
    return tree_map_only(torch.Tensor, lambda each: on_card[id(each)] if id(each) in on_card else OnCard(each), result)


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return run(function, args, kwargs or {})


def made_on_cpu_first(make, *args, device=None, **options):
    return make(*args, **options).to(device)


def by_way_of_cpu(function, *args):
    (device,) = {each.device for each in tree_leaves(args) if isinstance(each, torch.Tensor)}
    result = function(*tree_map_only(torch.Tensor, torch.Tensor.cpu, args))
    return tree_map_only(torch.Tensor, lambda each: each.to(device), result)


def behave_like_cuda():
    """Take a GPU's block sizes and kernel. The stand-in has no sparse tensors, so graphs are dense on it."""
    for name in shipped_recipes():
        Recipe.load(name)
    for module in [module for name, module in sys.modules.items() if name.startswith("cdrec.")]:
        for sizes in vars(module).values():
            if isinstance(sizes, dict) and sizes.keys() == {"cpu", "cuda"}:
                sizes["card"] = sizes["cuda"]
    for name in ("tensor", "as_tensor"):  # which pass by every dispatch mode
        setattr(torch, name, partial(made_on_cpu_first, getattr(torch, name)))
    torch.Tensor.new_tensor = lambda like, data: torch.tensor(data, dtype=like.dtype, device=like.device)
    for name in ("gru", "gru_cell"):  # for which torch would call kernels that only CUDA has
        setattr(torch._VF, name, partial(by_way_of_cpu, getattr(torch._VF, name)))
    backend.kernel_for = lambda device: "torch-csr"
    Adjacency._as_torch = lambda edges, matrix: torch.from_numpy(matrix.toarray()).to(edges.device, torch.float32)


if __name__ == "__main__":
    logging.basicConfig()
    behave_like_cuda()
    if chosen := sys.argv[2:]:
        device_check.shipped_recipes = lambda: chosen
    with Factories():
        json.dump(device_check.check_models(CARD, epochs=1), sys.stdout)
