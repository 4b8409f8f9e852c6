"""Adds two vectors with the driver API alone: load PTX, copy, launch, check."""

import numpy as np

import cu

PTX = """
.version 7.0
.target sm_75
.address_size 64

.visible .entry add(.param .u64 out, .param .u64 a, .param .u64 b, .param .u32 n)
{
    .reg .pred %beyond;
    .reg .u32 %i, %n, %block, %width, %thread;
    .reg .u64 %offset, %out, %a, %b;
    .reg .f32 %x, %y;

    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %i, %block, %width, %thread;
    ld.param.u32 %n, [n];
    setp.ge.u32 %beyond, %i, %n;
    @%beyond ret;

    mul.wide.u32 %offset, %i, 4;
    ld.param.u64 %out, [out];
    ld.param.u64 %a, [a];
    ld.param.u64 %b, [b];
    add.u64 %out, %out, %offset;
    add.u64 %a, %a, %offset;
    add.u64 %b, %b, %offset;
    ld.f32 %x, [%a];
    ld.f32 %y, [%b];
    add.f32 %x, %x, %y;
    st.f32 [%out], %x;
    ret;
}
"""


def main(n: int = 1_000_003, block: int = 256) -> None:
    a, b = np.random.default_rng(0).random((2, n), dtype=np.float32)
    result = np.empty_like(a)

    with cu.Ctx(0) as ctx, ctx.stream_create() as stream:
        add = ctx.module_load_data(PTX).get_function("add")
        d_out, d_a, d_b = (ctx.mem_alloc(a.nbytes) for _ in range(3))
        ctx.memcpy_htod_async(d_a, a, stream=stream)
        ctx.memcpy_htod_async(d_b, b, stream=stream)
        grid, arguments = -(-n // block), [d_out, d_a, d_b, np.uint32(n)]
        ctx.launch_kernel(add, grid, 1, 1, block, 1, 1, 0, stream, arguments)
        ctx.memcpy_dtoh_async(result, d_out, stream=stream)
        stream.synchronize()
        name = ctx.device.get_name()

    np.testing.assert_array_equal(result, a + b)
    print(f"{name} added {n:,} floats; every sum equals NumPy's")


if __name__ == "__main__":
    main()
