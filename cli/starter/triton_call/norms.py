"""The code that is measured. It can be any module of your repository."""

import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_rows(x, w, y, columns, BLOCK: tl.constexpr):
    start, at = tl.program_id(0).to(tl.int64) * columns, tl.arange(0, BLOCK)
    row = tl.load(x + start + at, mask=at < columns, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / columns + 1e-6)
    tl.store(y + start + at, row * scale * tl.load(w + at, mask=at < columns), mask=at < columns)


def rms_norm(x, w, warps):
    rows, columns = x.shape
    y = torch.empty_like(x)
    rms_norm_rows[(rows,)](x, w, y, columns, BLOCK=triton.next_power_of_2(columns), num_warps=warps)
    return y
