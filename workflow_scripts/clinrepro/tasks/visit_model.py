"""What a neural model of visits takes and gives."""

from dataclasses import dataclass

from torch import Tensor, nn

from clinrepro.training.loop import Model
from clinrepro.visits.window import Window


@dataclass(frozen=True)
class Batch:
    window: Window
    truth: Tensor  # [patients, conditions]


class VisitModel(Model):
    """`forward` maps a Window to logits [patients, conditions]."""

    output: nn.Linear

    def objective(self, batch: Batch) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self(batch.window), batch.truth)
