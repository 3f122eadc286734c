"""The Triton peers."""

import torch
import triton
import triton.language as tl

LONGEST_ROW = 16384


@triton.jit
def partial_sums(x, partials, n, scale: tl.constexpr, tile: tl.constexpr):
    total = tl.zeros([tile], tl.float32)
    for start in range(tl.program_id(0) * tile, n, tl.num_programs(0) * tile):
        at = start + tl.arange(0, tile)
        total += tl.load(x + at, mask=at < n, other=0.0).to(tl.float32) * scale
    tl.store(partials + tl.program_id(0), tl.sum(total))


@triton.jit
def softmax_short_rows(x, y, rows: tl.constexpr, width: tl.constexpr):
    at = (tl.program_id(0) * rows + tl.arange(0, rows))[:, None] * width + tl.arange(0, width)[None, :]
    items = tl.load(x + at)
    powers = tl.exp(items - tl.max(items, axis=1)[:, None])
    tl.store(y + at, powers / tl.sum(powers, axis=1)[:, None])


@triton.jit
def softmax_long_rows(x, y, width: tl.constexpr, tile: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, tile)
    tops = tl.full([tile], float("-inf"), tl.float32)
    totals = tl.zeros([tile], tl.float32)
    for start in range(0, width, tile):
        items = tl.load(x + at + start)
        higher = tl.maximum(tops, items)
        totals = totals * tl.exp(tops - higher) + tl.exp(items - higher)
        tops = higher
    top = tl.max(tops)
    total = tl.sum(totals * tl.exp(tops - top))
    for start in range(0, width, tile):
        tl.store(y + at + start, tl.exp(tl.load(x + at + start) - top) / total)


def total(x, programs=1024):
    partials, result = x.new_empty(programs, dtype=torch.float32), x.new_empty((), dtype=torch.float32)
    partial_sums[(programs,)](x, partials, x.numel(), 1, 8192, num_warps=16)
    partial_sums[(1,)](partials, result, programs, 1, programs)
    return result


def softmax(x):
    """Both of the matrix's lengths are powers of two."""
    height, width = x.shape
    y = torch.empty_like(x)
    if width > LONGEST_ROW:
        softmax_long_rows[(height,)](x, y, width, 8192, num_warps=16)
    else:
        rows = min(max(4096 // width, 1), height)
        softmax_short_rows[(height // rows,)](x, y, rows, width, num_warps=8)
    return y
