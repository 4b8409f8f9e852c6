"""Two small kernels in PTX, for tests that need work on the GPU or on the stand-in."""

import numpy as np

PTX = """
.version 7.0
.target sm_75
.address_size 64

// data[i] += amount, for each of the n int32 elements.
.visible .entry increase(.param .u64 data, .param .u32 amount, .param .u32 n)
{
    .reg .pred %beyond;
    .reg .u32 %i, %n, %block, %width, %thread, %value, %amount;
    .reg .u64 %at, %offset;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %i, %block, %width, %thread;
    ld.param.u32 %n, [n];
    setp.ge.u32 %beyond, %i, %n;
    @%beyond ret;
    ld.param.u64 %at, [data];
    ld.param.u32 %amount, [amount];
    mul.wide.u32 %offset, %i, 4;
    add.u64 %at, %at, %offset;
    ld.u32 %value, [%at];
    add.u32 %value, %value, %amount;
    st.u32 [%at], %value;
    ret;
}

// Keeps its stream busy for so many nanoseconds.
.visible .entry linger(.param .u64 nanoseconds)
{
    .reg .pred %early;
    .reg .u64 %now, %end;
    ld.param.u64 %end, [nanoseconds];
    mov.u64 %now, %globaltimer;
    add.u64 %end, %end, %now;
again:
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %early, %now, %end;
    @%early bra again;
    ret;
}
"""


class Kernels:
    def __init__(self, ctx):
        self._ctx, module = ctx, ctx.module_load_data(PTX)
        self._increase = module.get_function("increase")
        self._linger = module.get_function("linger")
        # Loading on first use would wait for other work, and so hide a race.
        self._increase.load()
        self._linger.load()

    def increase(self, data, amount, n, stream=None):
        arguments = [data, np.int32(amount), np.uint32(n)]
        grid = -(-n // 256)
        self._ctx.launch_kernel(
            self._increase, grid, 1, 1, 256, 1, 1, 0, stream, arguments
        )

    def linger(self, stream, seconds=0.05):
        arguments = [np.uint64(seconds * 1e9)]
        self._ctx.launch_kernel(self._linger, 1, 1, 1, 1, 1, 1, 0, stream, arguments)
