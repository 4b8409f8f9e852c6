"""The kernel `four` of timed.cu, in Triton."""

import triton
import triton.language as tl


@triton.jit
def four(y, x, a, n):
    tl.store(y, tl.load(y) + a * tl.load(x) + n)
