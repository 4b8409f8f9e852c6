"""A call waits for conflicting work on other streams, however it names its memory."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from gpu.api.recipes import kernel_node
from gpu.order import racing
from gpu.order.launches import DELAY, ONE, TIMINGS, N, copy, fill, full, nap, values

import cu

pytestmark = pytest.mark.gpu

NBYTES = 4 * N
SIZES = np.int32(N), np.int32(0)
"""The last arguments of a raw launch of `copy`."""
STREAMS = ["none", "legacy", "per-thread", "blocking", "non-blocking", "torch", "cupy"]


@pytest.fixture
def stream_of(request, ctx):
    def make(kind):
        if kind in ("torch", "cupy"):
            return request.getfixturevalue(kind).stream()
        if kind.endswith("blocking"):
            return ctx.stream_create(
                0 if kind == "blocking" else cu.StreamFlags.NON_BLOCKING
            )
        return {"legacy": cu.Stream.LEGACY, "per-thread": cu.Stream.PER_THREAD}.get(
            kind
        )

    return make


@pytest.mark.parametrize("kind", STREAMS)
def test_reads_and_writes_are_ordered_between_all_kinds_of_stream(ctx, stream_of, kind):
    for other_kind in STREAMS:
        one, other = stream_of(kind), stream_of(other_kind)
        x, y = full(ctx, 0), full(ctx, 0)
        for value, (before, during) in TIMINGS:
            fill(x, value, before, one)
            copy(y, x, during, other)
            fill(x, -1, 0, one)
            assert values(y) == {value}, other_kind
        fill(x, 5, DELAY, one)
        fill(x, 6, 0, other)
        ctx.synchronize()
        assert values(x) == {6}, other_kind


# Each of these prepares to copy `x` to `y`, and returns a function of `stream`.


def by_launcher(ctx, y, x):
    return partial(copy, y, x)


def by_untyped_pointers(ctx, y, x):
    return partial(copy, y.ptr, x.ptr)


def by_wrappers(ctx, y, x):
    wrap = partial(cu.Buffer.from_pointer, shape=N, dtype=np.int32)
    return partial(copy, wrap(y), wrap(x.value, owner=x))


def by_struct(ctx, y, x):
    return partial(racing.copy_pair, racing.Pair(y=y, x=x), N, 0, threads=N)


def by_array_in_struct(ctx, y, x):
    return partial(racing.copy_last, y, racing.Sources(all=(None, x)), N, 0, threads=N)


def by_texture(ctx, y, x):
    linear = cu.ResourceDescLinear(
        dev_ptr=x,
        format=cu.ArrayFormat.SIGNED_INT32,
        num_channels=1,
        size_in_bytes=NBYTES,
    )
    texture = ctx.tex_object_create(cu.ResourceDesc(linear=linear), cu.TextureDesc())
    return partial(racing.copy_texture, y, texture, N, 0, threads=N)


def by_tensor_map(ctx, y, x):
    if not ctx.device.get_attribute(cu.DeviceAttribute.TENSOR_MAP_ACCESS_SUPPORTED):
        pytest.skip("needs tensor maps")
    kind = cu.TensorMapDataType.INT32
    tiles = ctx.tensor_map_encode_tiled(kind, x, (16, N // 16), (64,), (4, 4), (1, 1))
    return partial(racing.copy_mapped, y, tiles, x.value, N, 0, threads=N)


def by_raw_launch(ctx, y, x):
    return partial(racing.copy.function(ctx).launch, y, x, *SIZES, threads=N)


def by_raw_launch_of_readonly(ctx, y, x):
    return by_raw_launch(ctx, y, cu.readonly(x))


def by_launch_kernel(ctx, y, x):
    function, arguments = racing.copy.function(ctx), [y, x, *SIZES]
    return partial(
        ctx.launch_kernel, function, 1, 1, 1, N, 1, 1, kernel_params=arguments
    )


def by_copy_from(ctx, y, x):
    return partial(y.copy_from, x)


def by_memcpy(ctx, y, x):
    return partial(ctx.memcpy_async, y, x)


def by_memcpy_dtod(ctx, y, x):
    return partial(ctx.memcpy_dtod_async, y, x)


def by_memcpy_2d(ctx, y, x):
    pitches = {"src_pitch": 64, "dst_pitch": 64, "width_in_bytes": 64}
    rows = cu.Memcpy2D(src_device=x, dst_device=y, height=NBYTES // 64, **pitches)
    return partial(ctx.memcpy_2d_async, rows)


def by_memcpy_batch(ctx, y, x):
    attributes = [cu.MemcpyAttributes(src_access_order=cu.MemcpySrcAccessOrder.STREAM)]
    return partial(ctx.memcpy_batch_async, [y], [x], [NBYTES], attributes, [0])


def by_batch(ctx, y, x):
    with ctx.stream_create().capture() as batch:
        copy(y, x)
    return batch.launch


def by_updated_batch(ctx, y, x):
    others = full(ctx, 0), full(ctx, 0)
    with ctx.stream_create().capture() as batch:
        copy(*others)
    batch.update(racing.copy, y=y, x=x)
    return batch.launch


def by_graph_of_nodes(ctx, y, x):
    graph, function = ctx.graph_create(), racing.copy.function(ctx)
    graph.add_kernel_node([], kernel_node(function, y, x, *SIZES, threads=N))
    return graph.instantiate().launch


WAYS = [way for name, way in list(globals().items()) if name.startswith("by_")]


@pytest.mark.parametrize("way", WAYS)
def test_a_read_comes_between_the_writes_around_it(ctx, first, second, way):
    x, y = full(ctx, 0), full(ctx, 0)
    call = way(ctx, y, x)
    for value, (before, during) in TIMINGS:
        fill(x, value, before, first)
        nap(during, second)
        call(stream=second)
        fill(x, -1, 0, first)
        ctx.synchronize()
        assert values(y) == {value}


@pytest.mark.parametrize("way", WAYS)
def test_a_write_comes_between_the_reads_around_it(ctx, first, second, way):
    x, y, old, new = (full(ctx, 0) for _ in range(4))
    call = way(ctx, y, x)
    for value, (before, during) in TIMINGS:
        fill(x, value, 0, second)
        copy(old, y, before, first)
        nap(during, second)
        call(stream=second)
        copy(new, y, 0, first)
        ctx.synchronize()
        assert (values(old), values(new)) == ({value - 1}, {value})


MEMSETS = {
    "zero": lambda ctx, y, stream: y.zero(stream=stream),
    "d8": lambda ctx, y, stream: ctx.memset_d8_async(y, 0, stream=stream),
    "d32": lambda ctx, y, stream: ctx.memset_d32_async(y, 0, stream=stream),
    "2D": lambda ctx, y, stream: ctx.memset_d2d32_async(y, 64, 0, 16, N // 16, stream),
    "zero, no stream": lambda ctx, y, stream: y.zero(),
    "d32, no stream": lambda ctx, y, stream: ctx.memset_d32(y, 0),
}


@pytest.mark.parametrize("memset", MEMSETS)
def test_a_memset_is_a_write(ctx, first, second, memset):
    y, seen = full(ctx, 0), full(ctx, -1, 1)
    for value, (before, during) in TIMINGS:
        fill(y[N - 1 :], value, before, first, n=1)
        nap(during, second)
        MEMSETS[memset](ctx, y, second)
        copy(seen, y[N - 1 :], 0, first, n=1)
        ctx.synchronize()
        assert values(seen) == values(y) == {0}


@pytest.mark.parametrize("names_a_stream", [False, True])
def test_a_copy_to_or_from_ordinary_memory_waits(ctx, first, second, names_a_stream):
    x, y, stream = full(ctx, 0), full(ctx, 0), second if names_a_stream else None
    for value in (1, 2):
        fill(x, value, DELAY, first)
        assert x[N - 1 :].to_host(stream=stream) == value
        copy(y, x, DELAY, first)
        x.copy_from(np.full(N, -1, np.int32), stream=stream)
        assert (values(y), values(x)) == ({value}, {-1})


def test_a_surface_stands_for_its_array(ctx, first, second):
    layout = cu.Array3DDescriptor(
        width=N,
        height=1,
        format=cu.ArrayFormat.SIGNED_INT32,
        num_channels=1,
        flags=cu.ArrayFlags.SURFACE_LDST,
    )
    array, y = ctx.array_3d_create(layout), full(ctx, 0)
    resource = cu.ResourceDesc(array=cu.ResourceDescArray(array=array))
    surface = ctx.surf_object_create(resource)
    row = cu.Memcpy2D(
        src_array=array, dst_device=y, dst_pitch=NBYTES, width_in_bytes=NBYTES, height=1
    )
    for value, (before, during) in TIMINGS:
        racing.fill_surface(surface, value, N, before, threads=N, stream=first)
        nap(during, second)
        ctx.memcpy_2d_async(row, second)
        racing.fill_surface(surface, -1, N, 0, threads=N, stream=first)
        assert values(y) == {value}


def test_a_kernel_reads_the_constant_that_it_reaches(ctx, first, second):
    y = full(ctx, 0)
    for value, (before, during) in TIMINGS:
        nap(before, first)
        racing.setting.write(value, ctx, stream=first)
        nap(during, second)
        racing.copy_setting(y, grid=1, block=N, stream=second)
        racing.setting.write(-1, ctx, stream=first)
        assert values(y) == {value}


def test_kernels_that_share_a_variable_are_ordered(ctx, first, second):
    y = full(ctx, 0)
    for value, (before, during) in TIMINGS:
        nap(before, first)
        racing.post(value, **ONE, stream=first)
        nap(during, second)
        racing.collect(y, grid=1, block=N, stream=second)
        racing.post(-value, **ONE, stream=first)
        assert (racing.mailbox.read(ctx), values(y)) == (-value, {value})


def test_views_that_share_one_element_are_ordered(ctx, first, second):
    x, y, half = full(ctx, 0), full(ctx, 0), N // 2
    for value in (1, 2, 3):
        fill(x[: half + 1], value, DELAY, first, n=half + 1)
        copy(y, x.view((2, half))[1], 0, second, n=half)
        assert y.to_host()[:2].tolist() == [value, 0]


def test_a_strided_array_reaches_to_its_last_element(ctx, first, second):
    x, y = ctx.pinned(N + 1, np.int32), full(ctx, 0, 1)
    for value in (1, 2, 3):
        fill(cu.strided(x[::N]), value, DELAY, first, n=N + 1)
        copy(y, x[N:], 0, second, n=1)
        assert values(y) == {value}


def test_more_ranges_than_are_remembered_stay_ordered(ctx, first, second, third):
    x, y = full(ctx, 0, 2 * N), full(ctx, 0)
    for stream in (first, second):
        nap(5 * DELAY, stream)
    for i in range(N):
        fill(x[2 * i : 2 * i + 1], i + 1, 0, (first, second)[i % 2], n=1)
    for i in reversed(range(N)):
        copy(y[i : i + 1], x[2 * i : 2 * i + 1], 0, third, n=1)
    assert y.to_host().tolist() == list(range(1, N + 1))


def test_a_write_waits_for_every_reader(ctx, first, second, third):
    x, slow, quick = full(ctx, 0), full(ctx, 0), full(ctx, 0)
    for value in (1, 2, 3):
        fill(x, value, 0, third)
        copy(slow, x, DELAY, first)
        copy(quick, x, 0, second)
        fill(x, -1, 0, third)
        assert values(slow) == values(quick) == {value}


def test_work_on_a_stream_that_was_closed_is_still_awaited(ctx, second):
    x, y = full(ctx, 0), full(ctx, 0)
    for value in (1, 2, 3):
        with ctx.stream_create(cu.StreamFlags.NON_BLOCKING) as brief:
            fill(x, value, DELAY, brief)
        copy(y, x, 0, second)
        assert values(y) == {value}


@pytest.mark.parametrize("home", ["none", "first", "second"])
def test_reused_memory_waits_for_its_last_reader(ctx, first, second, home):
    stream, y = {"first": first, "second": second}.get(home), full(ctx, 0)
    for value in range(1, 5):
        x = ctx.empty(N, np.int32, stream=stream)
        fill(x, value, 0, first)
        copy(y, x, DELAY, second)
        del x
        for fresh in [ctx.empty(N, np.int32, stream=stream) for _ in range(8)]:
            fill(fresh, -1, 0, first)
        assert values(y) == {value}


@pytest.fixture(params=["allocated", "registered"])
def host_names(request, ctx):
    """Page-locked memory, by each of the names that it has."""
    if request.param == "allocated":
        handle = ctx.mem_host_alloc(NBYTES, cu.HostAllocFlags.DEVICEMAP)
        array = handle.numpy(np.int32)
    else:
        array = np.zeros(1 << 16, np.int32)
        handle = ctx.mem_host_register(array, cu.HostRegisterFlags.DEVICEMAP)
    yield {"handle": handle, "array": array, "slice": array[:N]}
    handle.close()


@pytest.mark.parametrize("written_as", ["handle", "array", "slice"])
def test_host_memory_is_ordered_by_any_name(ctx, first, second, host_names, written_as):
    x, y, spoiled = full(ctx, 0), full(ctx, 0), full(ctx, -1)
    target = host_names[written_as]
    for read_as, source in host_names.items():
        for value, (before, during) in TIMINGS[:2]:
            fill(x, value, before, first)
            ctx.memcpy_dtoh_async(target, x, NBYTES, first)
            nap(during, second)
            ctx.memcpy_htod_async(y, source, NBYTES, second)
            ctx.memcpy_dtoh_async(target, spoiled, NBYTES, first)
            assert values(y) == {value}, read_as


def test_a_kernel_on_host_memory_is_ordered_with_copies(ctx, first, host_names):
    array, y, x = host_names["slice"], full(ctx, 0), full(ctx, -1)
    for value in (1, 2):
        fill(array, value, DELAY, first)
        y.copy_from(array)
        assert values(y) == {value}
        copy(y, array, DELAY, first)
        x.to_host(out=array)
        assert values(y) == {value}


def test_each_thread_has_a_per_thread_stream_of_its_own(ctx):
    x, y, stream = full(ctx, 0), full(ctx, 0), cu.Stream.PER_THREAD
    with ThreadPoolExecutor(1) as pool:
        for value, (before, during) in TIMINGS:
            pool.submit(fill, x, value, before, stream).result()
            copy(y, x, during, stream)
            pool.submit(fill, x, -1, 0, stream).result()
            assert values(y) == {value}
