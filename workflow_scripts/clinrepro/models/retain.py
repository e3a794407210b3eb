"""RETAIN (Choi et al. 2016): two GRUs read the visits newest first, and weigh visits and their dimensions."""

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from clinrepro.layers.dropout import dropout
from clinrepro.layers.ragged import upload
from clinrepro.layers.recurrent import reverse
from clinrepro.layers.short_gru import Sequences, gru_states
from clinrepro.settings import Share
from clinrepro.tasks.visit_model import Batch, VisitModel
from clinrepro.tasks.visit_options import SequenceOptions
from clinrepro.text.documents import offsets_of, spans
from clinrepro.visits.histories import Histories
from clinrepro.visits.window import Window


class Options(SequenceOptions):
    embedding_size: PositiveInt = 128
    units: PositiveInt = 128
    gaps: bool = False  # also give the GRUs the log of the days since the visit before
    dropout: Share = 0.5
    l2: NonNegativeFloat = 1e-3  # against a patient's loss summed over conditions; not on the GRUs

    learning_rate: PositiveFloat = 1e-3
    patience: PositiveInt | None = 10


def _predicted_states(gru: nn.GRU, table: Tensor, visits: Histories, layout: Sequences) -> Tensor:
    """`gru_states` of the visits, newest first, on a CPU. With no dropout, the input weights can meet each
    condition once, before visits add them up. With no gradient, a step's gates need not leave the cache."""
    input_weight, weight, input_bias, bias = gru.parameters()
    schedule, gates = layout.schedule, 2 * gru.hidden_size
    order = -spans(1 - layout.offsets[1:], layout.lengths)[schedule.tokens]
    firsts, entries = offsets_of(visits.sizes[order]), spans(visits.first_entries[order], visits.sizes[order])
    distinct, ids = map(torch.from_numpy, np.unique(visits.conditions[entries], return_inverse=True))
    table, recurrent = table[distinct] @ input_weight.T, weight.T.contiguous()
    states, h = table.new_empty(len(order), gru.hidden_size), table.new_zeros(len(visits), gru.hidden_size)
    for step in schedule.steps:
        first, end = firsts[step.start], firsts[step.stop]
        x = torch.embedding_bag(table, ids[first:end], torch.from_numpy(firsts[step] - first))[0]
        x, recalled = x.add_(input_bias), torch.addmm(bias, h[: len(x)], recurrent)
        r, z = (x[:, :gates] + recalled[:, :gates]).sigmoid_().chunk(2, 1)
        n = np.tanh(torch.addcmul(x[:, gates:], r, recalled[:, gates:]).numpy())
        h = torch.lerp(torch.from_numpy(n), h[: len(x)], z, out=states[step])
    return states.index_select(0, schedule.places)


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
        layout = Sequences(visits.visit_counts, device)
        v = self.embedding(
            upload(visits.conditions.astype(np.int64), device), upload(visits.first_entries[:-1], device)
        )
        v = x = reverse(dropout(v, rate, self.training), layout)
        if self.options.gaps:
            gaps = np.log1p(np.diff(visits.days, prepend=0) * (visits.positions > 0))
            x = torch.cat([v, reverse(upload(gaps[:, None], device).to(v.dtype), layout)], 1)
        grus = self.alpha_gru, self.beta_gru
        if self.training or torch.is_grad_enabled() or self.options.gaps or v.is_cuda:
            g, h = (gru_states(gru, x, layout) for gru in grus)
        else:
            with torch.autocast("cpu", enabled=False):
                g, h = (_predicted_states(gru, self.embedding.weight, visits, layout) for gru in grus)
        alpha = layout.pad(self.alpha(g).to(v.dtype), -torch.inf).softmax(1)
        context = (alpha.mT @ layout.pad(self.beta(h).tanh() * v))[:, 0]
        logits: Tensor = self.output(dropout(context, rate, self.training))
        return logits

    def objective(self, batch: Batch) -> Tensor:
        squares = sum(
            part.weight.square().sum() for part in (self.embedding, self.alpha, self.beta, self.output)
        )
        return super().objective(batch) + self.options.l2 * squares / batch.truth.shape[1]


build = Retain
