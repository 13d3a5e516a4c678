"""A step's loss and gradients. On a GPU, where launching kernels costs more than running them, a step is replayed."""

import logging
import os
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from cdrec.graph import backend
from cdrec.models.base import Model

logger = logging.getLogger(__name__)

_STEPS_BEFORE_CAPTURE = 3  # they build what a model keeps for the epoch
_SWITCH = "CDREC_CUDA_GRAPHS"
_UNCAPTURABLE: WeakSet[Model] = WeakSet()


def is_replayable(model: Model) -> bool:
    """Whether a GPU may replay the model's steps.

    The promise is not inherited, and does not cover parts that are a user's own.
    """
    parts = (type(part).__module__.partition(".")[0] for part in model.modules() if part is not model)
    return bool(vars(type(model)).get("replayable")) and set(parts) <= {"cdrec", "torch"}


class Steps:
    """The training steps of one epoch. A model may redraw its graphs between epochs."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self.model = model
        self.device = device
        self._taken = 0
        self._captures = device.type == "cuda" and is_replayable(model) and backend.kernel_for(device) == "torch-csr"
        self._captures &= os.environ.get(_SWITCH) != "0" and model not in _UNCAPTURABLE
        self._captured: _Captured | None = None

    def __call__(self, batch: Any) -> Tensor:
        """Take a step's loss, and leave its gradients on the parameters."""
        self._taken += 1
        if self._captures and self._taken == _STEPS_BEFORE_CAPTURE + 1:
            self._capture(batch)
        if self._captured and self._captured.fits(batch):
            return self._captured.replay(batch)
        if self._captured:  # the epoch's last, shorter batch needs the memory that the graph holds
            self._captured = None
            torch.cuda.empty_cache()
        loss = self.model.loss(batch)
        loss.backward()
        return loss.detach()

    def _capture(self, batch: Any) -> None:
        try:
            self._captured = _Captured(self.model, batch, self.device)
        except RuntimeError as error:  # which operations can be captured differs between versions of torch and CUDA
            _UNCAPTURABLE.add(self.model)
            logger.warning(
                f"Steps cannot be captured, and run one by one; {_SWITCH}=0 skips the attempt. The cause: {error}"
            )


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The one stream for all captures, since libraries keep a workspace for each stream."""
    return torch.cuda.Stream(device)


class _Captured:
    def __init__(self, model: Model, batch: Any, device: torch.device) -> None:
        self.tuned = [each for each in model.parameters() if each.requires_grad]
        self.batch = tree_map(Tensor.clone, batch)
        self.device = device
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device):
            stream = _side_stream(device)
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # libraries set up each stream on first use, which cannot be captured
                self._step(model)
            with torch.cuda.graph(self.graph, stream=stream):
                self.loss, self.gradients = self._step(model)

    def _step(self, model: Model) -> tuple[Tensor, Sequence[Tensor | None]]:
        loss = model.loss(self.batch)
        gradients = torch.autograd.grad(loss, self.tuned, allow_unused=True)
        return loss.detach(), [None if each is None else each.contiguous() for each in gradients]

    def fits(self, batch: Any) -> bool:
        return [each.shape for each in tree_leaves(batch)] == [each.shape for each in tree_leaves(self.batch)]

    def replay(self, batch: Any) -> Tensor:
        for held, new in zip(tree_leaves(self.batch), tree_leaves(batch), strict=True):
            held.copy_(new)
        with torch.cuda.device(self.device):
            self.graph.replay()
        for weight, gradient in zip(self.tuned, self.gradients, strict=True):
            weight.grad = gradient
        return self.loss.clone()
