"""Deepr (Nguyen et al. 2017): convolutions over visits, joined by tokens for the time between them."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from clinrepro.layers.dropout import dropout
from clinrepro.layers.incidence import Incidence
from clinrepro.layers.ragged import Ragged, upload
from clinrepro.settings import Share
from clinrepro.tasks.visit_model import VisitModel
from clinrepro.tasks.visit_options import SequenceOptions
from clinrepro.text.documents import Integers, spans
from clinrepro.visits.histories import Histories
from clinrepro.visits.window import Window

GAP_DAYS = (31, 92, 183, 366)  # the most in 1, 3, 6 and 12 months


class Options(SequenceOptions):
    embedding_size: PositiveInt = 100
    windows: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (3, 5)
    filters: PositiveInt = 100  # for each window
    dropout: Share = 0.0

    learning_rate: PositiveFloat = 1e-3
    patience: PositiveInt | None = 10


def sentences(visits: Histories) -> tuple[Integers, Integers]:
    """`v1 gap v2 … gap vn` for each patient, and their lengths. The gaps take the first ids."""
    is_later = visits.positions > 0
    starts = visits.first_entries[:-1] + np.cumsum(is_later)
    ids = np.empty(len(visits.conditions) + is_later.sum(), np.int64)
    ids[spans(starts, visits.sizes)] = visits.conditions + len(GAP_DAYS) + 1
    ids[starts[is_later] - 1] = np.searchsorted(GAP_DAYS, np.diff(visits.days, prepend=0)[is_later])
    return ids, np.diff(visits.first_entries[visits.first_visits]) + visits.visit_counts - 1


def _convolution(size: int, filters: int, width: int) -> nn.Conv1d:
    convolution = nn.Conv1d(size, filters, width)
    nn.init.xavier_uniform_(convolution.weight)
    return convolution


def _strongest(convolution: nn.Module, words: Tensor, ids: Integers, layout: Ragged) -> Tensor:
    """Each filter's largest response in each sentence of `words[ids]`, with zeros around it.

    A batch has few distinct words. So each meets each column of the filters once, and windows add those up.
    """
    weight, bias = convolution.parameters()
    responses = (words @ weight.permute(2, 1, 0)).flatten(0, 1)  # [width × words, filters]
    width, sentence = weight.shape[2], np.repeat(np.arange(layout.sequences), layout.lengths)
    read = np.arange(len(ids)) + np.arange(width)[:, None] - width // 2
    columns, places = np.nonzero((read >= layout.offsets[sentence]) & (read < layout.offsets[sentence + 1]))
    windows = Incidence(places, columns * len(words) + ids[read[columns, places]], len(ids), layout.device)
    return layout.max_of_short(windows @ responses) + bias


class Deepr(VisitModel):
    def __init__(self, options: Options, conditions: int) -> None:
        super().__init__()
        self.rate, size = options.dropout, options.embedding_size
        self.tokens = nn.Embedding(len(GAP_DAYS) + 1 + conditions + 1, size)
        nn.init.normal_(self.tokens.weight, std=size**-0.5)
        self.convolutions = nn.ModuleList(
            _convolution(size, options.filters, each) for each in options.windows
        )
        self.output = nn.Linear(options.filters * len(options.windows), conditions)

    def forward(self, window: Window) -> Tensor:
        ids, lengths = sentences(window.visits)
        layout = Ragged(lengths, self.output.weight.device)
        distinct, ids = np.unique(ids, return_inverse=True)
        words = self.tokens(upload(distinct, layout.device))
        pooled = torch.cat([_strongest(each, words, ids, layout) for each in self.convolutions], 1).relu()
        logits: Tensor = self.output(dropout(pooled, self.rate, self.training))
        return logits


build = Deepr
