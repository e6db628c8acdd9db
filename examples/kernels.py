"""Source for `tracelens kernel-source` to find: a kernel of the sample server. It is never run."""

import triton
import triton.language as tl


@triton.jit
def silu_and_mul_kernel(out, x, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    gate = tl.load(x + 2 * row * width + columns, mask=inside).to(tl.float32)
    up = tl.load(x + (2 * row + 1) * width + columns, mask=inside)
    tl.store(out + row * width + columns, gate * tl.sigmoid(gate) * up, mask=inside)
