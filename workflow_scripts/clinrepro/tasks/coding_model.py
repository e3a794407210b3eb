"""What a neural coding model takes and gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from clinrepro.layers.ragged import Layout, Ragged, upload
from clinrepro.text.documents import Documents
from clinrepro.training.loop import Model


@dataclass(frozen=True)
class DeviceTokens:
    """All that a `replayable` model may see."""

    ids: Tensor  # [tokens], the notes end to end
    layout: Layout


@dataclass(frozen=True)
class Tokens(DeviceTokens):
    layout: Ragged
    on_host: Documents

    @classmethod
    def of(cls, documents: Documents, device: torch.device) -> "Tokens":
        return cls(upload(documents.ids, device), Ragged(documents.lengths, device), documents)


@dataclass(frozen=True)
class Batch[T: DeviceTokens]:
    tokens: T
    truth: Tensor  # [notes, codes]
    truth_on_host: NDArray[np.bool_] | None = None  # with `Tokens`


class CodingModel(Model):
    """`forward` maps Tokens to logits [notes, codes]. In prediction, codes unseen in training may follow."""

    def objective(self, batch: Batch[Any]) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self(batch.tokens), batch.truth)
