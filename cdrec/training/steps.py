"""A step's loss and gradients. On a GPU, where launching kernels costs more than running them, a step is replayed."""

import logging
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from cdrec.errors import DeviceError
from cdrec.graph import backend
from cdrec.models.base import Model
from cdrec.training.device import forked_randomness

logger = logging.getLogger(__name__)

_STEPS_BEFORE_CAPTURE = 3  # they build what a model keeps for the epoch
_SWITCH = "CDREC_CUDA_GRAPHS"
_TOLERANCE = 1e-3


def is_replayable(model: Model) -> bool:
    """Whether a GPU may replay the model's steps.

    The promise is not inherited, and does not cover parts that are a user's own.
    """
    parts = (type(part).__module__.partition(".")[0] for part in model.modules() if part is not model)
    return bool(vars(type(model)).get("replayable")) and set(parts) <= {"cdrec", "torch"}


class Steps:
    """The training steps of one stage."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self.model = model
        self.device = device
        self._taken = 0  # since the model last changed what a step reads
        self._captures = device.type == "cuda" and is_replayable(model) and backend.kernel_for(device) == "torch-csr"
        self._captures &= os.environ.get(_SWITCH) != "0"
        self._captured: _Captured | None = None
        self._full_shapes: list[object] = []

    def start_epoch(self, rng: np.random.Generator) -> None:
        """Begin an epoch. A captured step lasts, unless the model redraws something that it reads."""
        if type(self.model).start_epoch is not Model.start_epoch or not self._captured:
            self._captured = None
            self._taken = 0
        self.model.train().start_epoch(rng)

    def __call__(self, batch: Any) -> Tensor:
        """Take a step's loss, and leave its gradients on the parameters."""
        self._taken += 1
        if self._captures and self._taken == 1:
            self._full_shapes = _shapes(batch)
        if self._captures and self._taken == _STEPS_BEFORE_CAPTURE + 1 and _shapes(batch) == self._full_shapes:
            self._captured = self._capture(batch)
        if self._captured and _shapes(batch) == self._full_shapes:
            return self._captured.replay(batch)
        # An epoch's last, shorter batch may need the memory that the graph holds.
        if self._captured and torch.cuda.mem_get_info(self.device)[0] < torch.cuda.memory_reserved(self.device):
            self._captured = None
            torch.cuda.empty_cache()
        loss = self.model.loss(batch)
        loss.backward()
        return loss.detach()

    def _capture(self, batch: Any) -> _Captured | None:
        """The step as a CUDA graph, or None if that needs too much memory or does not give what the step does."""
        reason = "A replayed step differs from the step itself"
        try:
            with forked_randomness(self.device):
                captured = _Captured(self.model, batch, self.device)
            if captured.is_faithful(self.model):
                return captured
        except torch.OutOfMemoryError:
            reason = "A captured step does not fit beside the others"
        except RuntimeError as error:  # it leaves the stream, the allocator and the generator half set up
            raise DeviceError(
                f"A step could not be captured: {error}\nWith {_SWITCH}=0, the same command resumes without that."
            ) from error
        self._captures = False
        logger.warning(f"{reason}, so steps run one by one.")
        return None


def _shapes(batch: Any) -> list[object]:
    return [each.shape for each in tree_leaves(batch)]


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

    def is_faithful(self, model: Model) -> bool:
        """Whether a replay gives the loss and gradients of the step itself, from the same random state."""
        with forked_randomness(self.device):
            loss, gradients = self._step(model)
        with forked_randomness(self.device), torch.cuda.device(self.device):
            self.graph.replay()
        plain, replayed = (
            torch.cat([each.flatten() for each in parts if each is not None]) for parts in (gradients, self.gradients)
        )
        return bool(loss.isclose(self.loss, _TOLERANCE) & ((plain - replayed).norm() <= _TOLERANCE * plain.norm()))

    def replay(self, batch: Any) -> Tensor:
        for held, new in zip(tree_leaves(self.batch), tree_leaves(batch), strict=True):
            held.copy_(new)
        with torch.cuda.device(self.device):
            self.graph.replay()
        for weight, gradient in zip(self.tuned, self.gradients, strict=True):
            weight.grad = gradient
        return self.loss.clone()
