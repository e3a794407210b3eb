"""RETAIN (Choi et al. 2016): two GRUs read the visits newest first, and weigh visits and their dimensions."""

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from clinrepro.layers.dropout import dropout
from clinrepro.layers.ragged import Ragged, upload
from clinrepro.layers.recurrent import all_states, reverse
from clinrepro.settings import Share
from clinrepro.tasks.visit_model import Batch, VisitModel
from clinrepro.tasks.visit_options import SequenceOptions
from clinrepro.visits.window import Window


class Options(SequenceOptions):
    embedding_size: PositiveInt = 128
    units: PositiveInt = 128
    gaps: bool = False  # also give the GRUs the log of the days since the visit before
    dropout: Share = 0.5
    l2: NonNegativeFloat = 1e-3  # against a patient's loss summed over conditions; not on the GRUs

    learning_rate: PositiveFloat = 1e-3
    patience: PositiveInt | None = 10


class Retain(VisitModel):
    def __init__(self, options: Options, conditions: int) -> None:
        super().__init__()
        self.options, size = options, options.embedding_size
        self.embedding = nn.EmbeddingBag(conditions + 1, size, mode="sum")
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        self.alpha_gru, self.beta_gru = (nn.GRU(size + options.gaps, options.units) for _ in range(2))
        self.alpha, self.beta = nn.Linear(options.units, 1), nn.Linear(options.units, size)
        self.output = nn.Linear(size, conditions)

    def forward(self, window: Window) -> Tensor:
        visits, device, rate = window.visits, self.output.weight.device, self.options.dropout
        layout = Ragged(visits.visit_counts, device)
        v = self.embedding(
            upload(visits.conditions.astype(np.int64), device), upload(visits.first_entries[:-1], device)
        )
        v = x = reverse(dropout(v, rate, self.training), layout)
        if self.options.gaps:
            gaps = np.log1p(np.diff(visits.days, prepend=0) * (visits.positions > 0))
            x = torch.cat([v, reverse(upload(gaps[:, None], device).to(v.dtype), layout)], 1)
        alpha = layout.pad(self.alpha(all_states(self.alpha_gru, x, layout)).to(v.dtype), -torch.inf).softmax(
            1
        )
        beta = self.beta(all_states(self.beta_gru, x, layout)).tanh()
        context = (alpha.mT @ layout.pad(beta * v))[:, 0]
        logits: Tensor = self.output(dropout(context, rate, self.training))
        return logits

    def objective(self, batch: Batch) -> Tensor:
        squares = sum(
            part.weight.square().sum() for part in (self.embedding, self.alpha, self.beta, self.output)
        )
        return super().objective(batch) + self.options.l2 * squares / batch.truth.shape[1]


build = Retain
