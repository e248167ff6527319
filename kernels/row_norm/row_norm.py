"""Two RMS norms of the rows of a matrix, which may have any strides."""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def norm_rows(x, w, y, columns, row_stride, stride, BLOCK: tl.constexpr, UNROLL: tl.constexpr):
    """One program reads its row twice, a block at a time: for the sum of squares, then to scale it."""
    x += tl.program_id(0) * row_stride
    y += tl.program_id(0) * columns
    squares = tl.zeros([BLOCK], tl.float32)
    for start in tl.range(0, columns, BLOCK, loop_unroll_factor=UNROLL):
        at = start + tl.arange(0, BLOCK)
        part = tl.load(x + at * stride, mask=at < columns, other=0).to(tl.float32)
        squares += part * part
    scale = tl.rsqrt(tl.sum(squares) / columns + 1e-6)
    for start in tl.range(0, columns, BLOCK, loop_unroll_factor=UNROLL):
        at = start + tl.arange(0, BLOCK)
        part = tl.load(x + at * stride, mask=at < columns).to(tl.float32)
        tl.store(y + at, part * scale * tl.load(w + at, mask=at < columns), mask=at < columns)


def in_triton(x, w, unroll):
    y = x.new_empty(x.shape)
    norm_rows[(x.shape[0],)](x, w, y, x.shape[1], *x.stride(), BLOCK=BLOCK, UNROLL=unroll)
    return y


def in_torch(x, w):
    return torch.nn.functional.rms_norm(x, w.shape, w, 1e-6)
