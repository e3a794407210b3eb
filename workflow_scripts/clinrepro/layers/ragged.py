"""Sequences of different lengths, laid end to end in one tensor with no padding."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clinrepro.text.documents import Integers, offsets_of, spans


def upload(array: NDArray[np.generic], device: torch.device) -> Tensor:
    """Copy to a device without making the host wait for the work queued there."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def largest(x: Tensor) -> tuple[Tensor, Tensor]:
    """`x.max(1)` of three dimensions, for which a CPU's pooling kernel is ten times faster."""
    if x.is_cuda:
        return x.max(1)
    image = x[:, None].permute(0, 3, 1, 2)
    values, places = torch.nn.functional.max_pool2d(image, (1, x.shape[1]), return_indices=True)
    return values[:, :, 0, 0], places[:, :, 0, 0]


class Layout:
    """Where each sequence lies, known on the device alone. No shape depends on the lengths themselves.

    `boundaries` may end with a sequence of filler, which is computed on and then left out of every result.
    """

    def __init__(self, boundaries: Tensor, tokens: int, sequences: int, longest: int) -> None:
        self.boundaries, self.device = boundaries, boundaries.device
        self.tokens, self.sequences = tokens, sequences
        self.longest = longest  # no sequence is longer

    @cached_property
    def _places(self) -> tuple[Tensor, Tensor]:
        tokens = torch.arange(self.tokens, device=self.device)
        rows = torch.searchsorted(self.boundaries[1:].long(), tokens, right=True)
        return rows, tokens - self.boundaries.index_select(0, rows)

    @property
    def positions(self) -> Tensor:
        """Each token's place within its sequence."""
        return self._places[1]

    @cached_property
    def slots(self) -> Tensor:
        """Each token's place in the flattened padded tensor."""
        return self.positions.add(self._places[0], alpha=self.longest)

    def split(self, x: Tensor) -> list[Tensor]:
        """For the CPU: on a GPU this would wait for the device."""
        return list(x.split(self.boundaries.diff().tolist()))

    def pad(self, x: Tensor, fill: float = 0.0) -> Tensor:
        """[tokens, width] -> [sequences and filler, longest, width]"""
        padded = x.new_full(((len(self.boundaries) - 1) * self.longest, x.shape[1]), fill)
        return padded.index_copy_(0, self.slots, x).view(-1, self.longest, x.shape[1])

    def blocks(self, x: Tensor, fill: float = 0.0) -> list[Tensor]:
        """The sequences in order, as [sequences, tokens, width] blocks to reduce over.

        A GPU does best with one padded block, and a CPU with a view of each sequence.
        """
        if x.is_cuda:
            return [self.pad(x, fill)[: self.sequences]]
        return [sequence[None] for sequence in self.split(x)[: self.sequences]]

    def max(self, x: Tensor) -> Tensor:
        return torch.cat([block.max(1).values for block in self.blocks(x, -torch.inf)])

    def max_of_short(self, x: Tensor) -> Tensor:
        """The same for thousands of sequences of like length, which are too many to take one by one."""
        padded = self.pad(x, -torch.inf)
        return padded.gather(1, largest(padded.detach())[1][:, None])[:, 0]

    def mean(self, x: Tensor) -> Tensor:
        sums = torch.cat([block.sum(1) for block in self.blocks(x.float())])
        return sums / self.boundaries.diff()[: self.sequences, None]


class Ragged(Layout):
    """A layout whose lengths, each at least 1, the host knows too. It can index without waiting for a GPU."""

    def __init__(self, lengths: Integers, device: torch.device) -> None:
        self.lengths, self.offsets = lengths, offsets_of(lengths)
        boundaries = upload(self.offsets.astype(np.int32), device)
        super().__init__(boundaries, int(self.offsets[-1]), len(lengths), int(lengths.max()))

    def index(self, starts: Integers) -> Tensor:
        """Each token's place, if its sequence began at `starts`."""
        return upload(spans(starts, self.lengths), self.device)
