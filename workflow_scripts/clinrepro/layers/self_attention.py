"""Multi-head self-attention within each sequence of a ragged batch, with dropout on the weights."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from clinrepro.layers.dropout import MaskSource, as_factor
from clinrepro.layers.ragged import Layout

TILE_VALUES = 2**19  # attention weights handled at once on a CPU: 2 MB, which stays in cache


def _tiles(heads: int, tokens: int) -> Iterator[tuple[slice, slice]]:
    """Cover heads × queries: several heads of a short note at once, or some queries of a long one."""
    queries = min(tokens, max(32, TILE_VALUES // tokens))
    together = max(1, TILE_VALUES // (queries * tokens))
    for head in range(0, heads, together):
        for query in range(0, tokens, queries):
            yield slice(head, head + together), slice(query, query + queries)


class _DroppedAttention(torch.autograd.Function):
    """Sequences of one length on a CPU, where dropout throws PyTorch off its fused kernel.

    The weights are never stored: the backward pass computes them again, a tile at a time, from each
    query's log-sum and one bit a weight of mask. Scores are in base 2, since exp2 is twice as fast as exp.
    """

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, rate: float) -> Tensor:
        q, k, v = qkv.permute(2, 0, 3, 1, 4).contiguous().flatten(1, 2)  # [sequences × heads, tokens, width]
        q = q * (math.log2(math.e) / math.sqrt(q.shape[2]))
        out, peak, total = torch.empty_like(v), torch.empty_like(q[..., :1]), torch.empty_like(q[..., :1])
        source, masks = MaskSource(rate), []
        keys = k.mT.contiguous()
        for tile in _tiles(*q.shape[:2]):
            weights = torch.bmm(q[tile], keys[tile[0]])
            peak[tile] = highest = weights.amax(2, keepdim=True)
            total[tile] = weights.sub_(highest).exp2_().sum(2, keepdim=True)
            keep = source.keep(weights.numel())
            masks.append(np.packbits(keep))
            out[tile] = torch.bmm(weights.mul_(as_factor(keep, weights)), v[tile[0]])
        out /= total * (1 - rate)
        ctx.save_for_backward(q, k, v, out, peak + total.log2())
        ctx.masks, ctx.rate, ctx.sequences = masks, rate, len(qkv)
        return out.view(len(qkv), -1, *out.shape[1:]).transpose(1, 2).flatten(2).flatten(0, 1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        q, k, v, out, log_total = ctx.saved_tensors
        d_out = (
            grads[0]
            .reshape(ctx.sequences, q.shape[1], -1, q.shape[2])
            .transpose(1, 2)
            .contiguous()
            .flatten(0, 1)
        )
        mean_gain = (d_out * out).sum(2, keepdim=True)
        d_out = d_out / (1 - ctx.rate)
        keys, values = k.mT.contiguous(), v.mT.contiguous()
        d_q, d_keys, d_values = torch.empty_like(q), torch.zeros_like(keys), torch.zeros_like(values)
        for tile, mask in zip(_tiles(*q.shape[:2]), ctx.masks, strict=True):
            heads = tile[0]
            weights = torch.bmm(q[tile], keys[heads]).sub_(log_total[tile]).exp2_()
            kept = as_factor(np.unpackbits(mask, count=weights.numel()), weights).mul_(weights)
            d_values[heads].baddbmm_(d_out[tile].mT, kept)
            d_scores = (
                torch.bmm(d_out[tile], values[heads]).mul_(kept).addcmul_(weights, mean_gain[tile], value=-1)
            )
            d_q[tile] = torch.bmm(d_scores, k[heads])
            d_keys[heads].baddbmm_(q[tile].mT, d_scores)
        d_qkv = torch.stack([d_q / math.sqrt(q.shape[2]), d_keys.mT * math.log(2), d_values.mT])
        return d_qkv.unflatten(1, (ctx.sequences, -1)).permute(1, 3, 0, 2, 4), None


def _stock(qkv: Tensor, rate: float, mask: Tensor | None = None) -> Tensor:
    """[sequences, tokens, 3, heads, width] -> [sequences × tokens, heads × width]"""
    q, k, v = qkv.permute(2, 0, 3, 1, 4)
    return scaled_dot_product_attention(q, k, v, mask, rate).transpose(1, 2).flatten(2).flatten(0, 1)


def _on_gpu(qkv: Tensor, layout: Layout, rate: float) -> Tensor:
    half = qkv.dtype in (torch.bfloat16, torch.float16)
    if half and qkv.shape[3] in range(8, 129, 8) and torch.cuda.get_device_capability(qkv.device)[0] >= 8:
        # The kernel behind torch.nn.attention.varlen, whose public form has no dropout.
        edges, longest = layout.boundaries, layout.longest
        out = torch.ops.aten._flash_attention_forward(
            *qkv.unbind(1), edges, edges, longest, longest, rate, False, False
        )
        return cast(Tensor, out[0]).flatten(1)
    real = layout.pad(qkv.new_ones(len(qkv), 1)).bool().mT[:, None]
    return _stock(layout.pad(qkv.flatten(1)).unflatten(2, qkv.shape[1:]), rate, real).index_select(
        0, layout.slots
    )


def _runs(qkv: Tensor, layout: Layout) -> list[Tensor]:
    """Neighbours of one length as one block, so that a sorted batch of short sequences takes few calls."""
    runs = [(len(list(run)), length) for length, run in itertools.groupby(layout.boundaries.diff().tolist())]
    blocks = qkv.split([count * length for count, length in runs])
    return [block.unflatten(0, run) for block, run in zip(blocks, runs, strict=True)]


def self_attention(qkv: Tensor, layout: Layout, rate: float) -> Tensor:
    """[tokens, 3, heads, width] -> [tokens, heads × width]"""
    if qkv.is_cuda:
        return _on_gpu(qkv, layout, rate)
    if not rate:
        return torch.cat([_stock(block, 0.0) for block in _runs(qkv, layout)])
    with torch.autocast("cpu", enabled=False):
        exact = qkv.to(torch.promote_types(qkv.dtype, torch.float32))
        attend: Callable[[Tensor, float], Tensor] = _DroppedAttention.apply
        return torch.cat([attend(block, rate) for block in _runs(exact, layout)])
