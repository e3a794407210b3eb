"""Any of our models with PyTorch's own layers in place of ours, on batches padded to their longest."""

import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import nn
from torch.nn import functional

from benchmarks.plain_msmn import plain_lstm
from clinrepro.layers import convolution, dropout, incidence, label_attention, recurrent, short_gru
from clinrepro.layers.ragged import Ragged, upload


def unpadded(x, layout):
    return x[:, : layout.longest].flatten(0, 1).index_select(0, layout.slots)


def convolve(layer, x, layout):
    outputs = Ragged((layout.lengths + layer.left + layer.right - layer.window + 1).clip(min=1), x.device)
    right = outputs.longest + layer.window - 1 - layer.left - layout.longest
    return unpadded(layer.filters(functional.pad(layout.pad(x).mT, (layer.left, right))).mT, outputs), outputs


def attend(u, keys, hidden, w, layout, rate=0.0):
    is_real = layout.pad(hidden.new_ones(len(hidden), 1)).bool().mT[:, None]
    keys, hidden = layout.pad(keys[:, 0])[:, None], layout.pad(hidden)[:, None]
    v = functional.scaled_dot_product_attention(
        u.expand(len(keys), -1, -1, -1), keys, hidden, is_real, scale=1
    )
    return (functional.dropout(v[:, 0], rate) * w).sum(2)


def all_states(rnn, x, layout):
    x = x if isinstance(x, torch.Tensor) else x.dense(rnn.input_size, torch.float32)
    return unpadded(rnn(layout.pad(x).transpose(0, 1))[0].transpose(0, 1), layout)


def final_states(rnn, x, layout, backwards=False):
    states = all_states(rnn, recurrent.reverse(x, layout) if backwards else x, layout)
    return states.index_select(0, upload(layout.offsets[1:] - 1, x.device))


class PaddedBiLstm(nn.Module):
    """Its backward direction reads the padding too, which is quick but not the same model."""

    def __init__(self, ours):
        super().__init__()
        self.lstm = plain_lstm(ours)

    def forward(self, x, layout):
        return unpadded(self.lstm(layout.pad(x))[0], layout)


def look_up(matrix, x):
    return functional.embedding_bag(matrix._bags[0], x, matrix._bags[1], mode="sum")


STOCK = {
    dropout.dropout: functional.dropout,
    label_attention.attend: attend,
    recurrent.final_states: final_states,
    short_gru.gru_states: all_states,
}


@contextmanager
def stock_layers(model):
    for name, part in model.named_children():
        if isinstance(part, recurrent.BiLstm):
            setattr(model, name, PaddedBiLstm(part))
    with ExitStack() as patches:
        patches.enter_context(patch.object(convolution.Convolution, "forward", convolve))
        patches.enter_context(patch.object(incidence.Incidence, "__matmul__", look_up))
        for module in [module for name, module in sys.modules.items() if name.startswith("clinrepro.")]:
            for ours, stock in STOCK.items():
                if getattr(module, ours.__name__, None) is ours:
                    patches.enter_context(patch.object(module, ours.__name__, stock))
        yield
