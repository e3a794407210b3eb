"""Recurrent layers over ragged batches.

Packed sequences are very slow to differentiate on a CPU. Padding on the right changes no state up to a
sequence's end, so rows of like length run padded, and a backward direction runs on reversed rows.
"""

import numpy as np
import torch
from torch import Tensor, nn

from clinrepro.layers.ragged import Ragged, upload
from clinrepro.text.documents import spans

ROWS_AT_ONCE = {"cpu": 128, "cuda": 4096}


def reverse(x: Tensor, layout: Ragged) -> Tensor:
    """Turn each sequence round in its place."""
    return x.index_select(0, upload(-spans(1 - layout.offsets[1:], layout.lengths), layout.device))


def _states(rnn: nn.GRU | nn.LSTM, x: Tensor, layout: Ragged, is_last_only: bool) -> Tensor:
    order = np.argsort(layout.lengths, kind="stable")
    places = spans(layout.offsets[order], layout.lengths[order])
    by_length = x.index_select(0, upload(places, layout.device))
    groups = np.array_split(layout.lengths[order], -(-len(order) // ROWS_AT_ONCE[x.device.type]))
    outputs = []
    # Rounding would build up over thousands of steps, so the recurrence stays in the weights' precision.
    with torch.autocast(x.device.type, enabled=False):
        for lengths, rows in zip(
            groups, by_length.split([int(group.sum()) for group in groups]), strict=True
        ):
            padded = Ragged(lengths, layout.device).pad(rows.to(next(rnn.parameters()).dtype))
            states = rnn(padded.transpose(0, 1))[0].flatten(0, 1)
            counts = np.ones_like(lengths) if is_last_only else lengths
            wanted = spans(lengths - counts, counts) * len(lengths) + np.repeat(
                np.arange(len(lengths)), counts
            )
            outputs.append(states.index_select(0, upload(wanted, layout.device)))
    back = np.argsort(order if is_last_only else places)
    return torch.cat(outputs).index_select(0, upload(back, layout.device))


def final_states(rnn: nn.GRU | nn.LSTM, x: Tensor, layout: Ragged) -> Tensor:
    """[tokens, inputs] -> [sequences, units]: a one-way, time-first layer's output at each last token."""
    return _states(rnn, x, layout, is_last_only=True)


def all_states(rnn: nn.GRU | nn.LSTM, x: Tensor, layout: Ragged) -> Tensor:
    """[tokens, inputs] -> [tokens, units]"""
    return _states(rnn, x, layout, is_last_only=False)
