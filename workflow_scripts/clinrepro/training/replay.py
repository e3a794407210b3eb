"""Replays a model's forward and backward passes as CUDA graphs.

A small model's step is a few hundred kernels that take longer to launch than to run. A graph launches them
all at once, but only for the shapes that it was recorded with, so a task rounds its batches to a few sizes.
"""

import gc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from clinrepro.layers.ragged import upload


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor


class Replayer:
    """Adds each batch's gradients to `.grad`, which from then on must be zeroed in place, not replaced."""

    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        loss_of: Callable[[Sequence[Tensor], float], Tensor],
        scale: Callable[[Tensor], Tensor],
    ) -> None:
        self._parameters, self._loss_of, self._scale = parameters, loss_of, scale
        self._totals = [torch.zeros_like(parameter) for parameter in parameters]
        for parameter, total in zip(parameters, self._totals, strict=True):
            parameter.grad = total
        self._recordings: dict[object, _Recording] = {}
        # One graph runs at a time and leaves nothing behind but its loss, so all can share their memory.
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def _differentiate(self, inputs: Sequence[Tensor], share: float) -> tuple[Tensor, Sequence[Tensor]]:
        loss = self._loss_of(inputs, share)
        return loss.detach(), torch.autograd.grad(self._scale(loss), self._parameters)

    def _record(self, arrays: Sequence[NDArray[Any]], share: float) -> _Recording:
        inputs = [upload(array, self._totals[0].device) for array in arrays]
        self._stream.wait_stream(torch.cuda.current_stream())
        # Libraries set themselves up on first use, which no graph may hold. A resumed run records its
        # graphs again, so this pass must not move the random generator.
        with torch.random.fork_rng([self._totals[0].device]), torch.cuda.stream(self._stream):
            self._differentiate(inputs, share)
        graph = torch.cuda.CUDAGraph()
        gc.disable()  # freeing an old graph would spoil the one being recorded
        try:
            with torch.cuda.graph(graph, self._pool, self._stream):
                loss, gradients = self._differentiate(inputs, share)
                torch._foreach_add_(self._totals, list(gradients))
        finally:
            gc.enable()
        return _Recording(graph, inputs, loss)

    def __call__(self, arrays: Sequence[NDArray[Any]], share: float) -> Tensor:
        key = (share, *(array.shape for array in arrays))
        if key not in self._recordings:
            self._recordings[key] = self._record(arrays, share)
        graph, inputs, loss = self._recordings[key]
        for tensor, array in zip(inputs, arrays, strict=True):
            tensor.copy_(torch.from_numpy(array).pin_memory(), non_blocking=True)
        graph.replay()
        return loss.clone()
