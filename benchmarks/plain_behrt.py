"""BEHRT from stock parts, on padded batches. A benchmark's baseline, and a test's reference."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from clinrepro.models.behrt import OLDEST_MONTHS


def padded(values, lengths, width, fill=0):
    rows = np.full((len(lengths), width), fill)
    rows[np.arange(width) < lengths[:, None]] = values
    return torch.from_numpy(rows)


class PlainBehrt(nn.Module):
    """Shares the weights of one of our models. `eager` attention is the authors'; otherwise it is SDPA."""

    def __init__(self, ours, eager):
        super().__init__()
        self.ours, self.eager = ours, eager

    def drop(self, x, rate):
        return functional.dropout(x, rate, self.training)

    def states(self, tokens, width):
        body, options = self.ours.body, self.ours.body.options
        ids, ages, positions, is_real = (
            padded(values, tokens.lengths, width).to(body.position_table.device)
            for values in (tokens.ids, tokens.ages.clip(max=OLDEST_MONTHS), tokens.positions, 1)
        )
        x = body.tokens(ids) + body.ages(ages) + body.segments(positions % 2) + body.position_table[positions]
        x, is_real = self.drop(body.norm(x), options.dropout), is_real.bool()[:, None, None]
        for layer in [*body.encoder.earlier, body.encoder.last]:
            q, k, v = (
                part(x).unflatten(2, (options.heads, -1)).transpose(1, 2)
                for part in (layer.query, layer.key, layer.value)
            )
            if self.eager:
                scores = q @ k.mT / math.sqrt(q.shape[3]) - 10_000 * ~is_real
                mixed = self.drop(scores.softmax(3), options.attention_dropout) @ v
            else:
                rate = options.attention_dropout * self.training
                mixed = functional.scaled_dot_product_attention(q, k, v, is_real, rate)
            x = layer.first_norm(x + self.drop(layer.mix(mixed.transpose(1, 2).flatten(2)), options.dropout))
            x = layer.second_norm(
                x + self.drop(layer.narrow(functional.gelu(layer.widen(x))), options.dropout)
            )
        return x

    def forward(self, tokens, width):
        pooled = self.ours.pooler(self.states(tokens, width)[:, 0]).tanh()
        return self.ours.output(self.drop(pooled, self.ours.body.options.dropout))

    def masked_loss(self, batch, width):
        labels = np.full(len(batch.tokens.ids), -100)
        labels[batch.places] = batch.truth
        states = self.states(batch.tokens, width)
        labels = padded(labels, batch.tokens.lengths, width, -100).to(states.device)
        if not self.eager:  # a careful person takes logits at the masked places alone
            states, labels = states[labels >= 0], labels[labels >= 0]
        logits = self.ours.head(states, self.ours.embeddings)
        return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())
