"""Launchers on the stand-in driver.

A first launch goes the general way, and later ones through code written for the
signature. So a test that takes `warm` runs both ways.
"""

import contextlib
import ctypes
import gc
import inspect
import itertools
import struct
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from gpu_kernels import PTX
from launch.launch_model import BEST_BLOCK, MOST_SHARED
from releases import is_kept
from standin.wire import poke

import cu

LEGACY, PER_THREAD = 1, 2


@pytest.fixture
def stream(kernels, ctx):
    return ctx.stream_create()


@pytest.fixture
def y(kernels, ctx):
    return ctx.zeros(8, np.float32)


@pytest.fixture(params=["cold", "warm"])
def warm(request, kernels, ctx, stream, y, driver):
    if request.param == "warm":
        for each in (stream, None):
            shape = {"grid": 1, "block": 8, "stream": each}
            kernels.saxpy(y, y, 1.0, 8, **shape)
            kernels.narrow(y, 0, 0, False, 0, 0, 0, **shape)
            kernels.weigh(ctx.empty(1, "f8"), kernels.Particle(), (0, 0, 0), **shape)
            kernels.wide(y, None, **shape)
            kernels.gather(y, kernels.View(), **shape)
    driver.launches.clear()


def last(driver):
    fields = ("name", "grid", "block", "shared", "stream", "arguments")
    return SimpleNamespace(**dict(zip(fields, driver.launches[-1], strict=True)))


def address(memory):
    return struct.pack("Q", memory.value)


class Foreign:
    """An array of a library that speaks only the CUDA array interface."""

    def __init__(self, buffer, **changes):
        self.buffer = buffer
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": buffer.shape,
            "typestr": buffer.dtype.str,
            "data": (buffer.value, False),
            **changes,
        }


def test_arguments_arrive_as_their_c_types(kernels, warm, y, stream, driver):
    kernels.saxpy(y, None, 2, n=np.int64(7), grid=(4, 2), block=256, stream=stream)
    launch = last(driver)
    assert launch.arguments == [
        address(y),
        bytes(8),
        np.float32(2).tobytes(),
        np.int32(7).tobytes(),
    ]
    assert (launch.grid, launch.block) == ((4, 2, 1), (256, 1, 1))
    assert launch.stream == stream.value


def test_narrow_scalars_and_enums_arrive(kernels, warm, y, driver):
    mode = kernels.Mode.NEGATED
    kernels.narrow(y, 0.1, 1.5, np.True_, mode, 255, -(2**63), grid=1, block=1)
    assert last(driver).arguments[1:] == [
        np.float16(0.1).tobytes(),
        np.float32(1.5).tobytes()[2:],
        b"\1",
        np.int32(5).tobytes(),
        b"\xff",
        np.int64(-(2**63)).tobytes(),
    ]


def test_a_small_negative_number_fills_all_64_bits(kernels, warm, y, driver):
    """A field that is too narrow would take it, and send no launch the general way."""
    kernels.narrow(y, 0, 0, False, 0, 0, -2, grid=1, block=1)
    assert last(driver).arguments[-1] == np.int64(-2).tobytes()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"big": 2**63}, OverflowError, "`big` must be from"),
        ({"byte": -1}, OverflowError, "`byte` must be from 0 to 255, but is -1"),
        ({"big": 2.0}, TypeError, "`big` must be an integer, not float"),
        ({"h": 1e6}, OverflowError, "`h` is too large"),
        ({"b": 1e39}, OverflowError, "`b` is too large"),
        ({"b": 10**400}, OverflowError, "`b` is too large"),
        ({"h": "1"}, TypeError, "`h` must be a number, not str"),
        ({"flag": "no"}, TypeError, "`flag` must be a bool, not str"),
        ({"flag": 2}, OverflowError, "`flag` must be a bool, but is 2"),
        ({"mode": cu.FuncCache.PREFER_L1}, TypeError, "`mode` must be a Mode"),
        ({"out": np.zeros(8, "f4")}, TypeError, "`out` must be device memory"),
        ({"out": 4096}, TypeError, "`out` must be device memory"),
        ({"grid": 1.5}, TypeError, "`grid` must be an integer"),
        ({"grid": -1}, OverflowError, "`grid` must be from 0"),
        ({"block": (1, 1, 1, 1)}, ValueError, "`block` must have one to three"),
        ({"block": None}, TypeError, "give `grid` and `block`"),
        ({"threads": 4}, TypeError, "give `grid` and `block`"),
        ({"stream": 0}, TypeError, "`stream` must be a stream"),
    ],
)
def test_a_wrong_argument_is_named(kernels, warm, y, driver, change, error, message):
    scalars = dict.fromkeys(("h", "b", "flag", "mode", "byte", "big"), 0)
    with pytest.raises(error, match=rf"^narrow\(\): {message}") as caught:
        kernels.narrow(**{"out": y, **scalars, "grid": 1, "block": 1, **change})
    assert not driver.launches
    assert caught.value.__context__ is None or caught.value.__suppress_context__


def test_too_few_arguments_are_refused_as_by_any_function(kernels, warm, y):
    with pytest.raises(TypeError, match=r"saxpy\(\) missing 1 required .*: 'n'"):
        kernels.saxpy(y, y, 2.0, grid=1, block=1)


def test_a_launcher_shows_its_signature_and_prototype(kernels, warm):
    names = list(inspect.signature(kernels.saxpy).parameters)
    assert names[:6] == ["y", "x", "a", "n", "grid", "block"]
    assert "void saxpy(float *y, const float *x," in kernels.saxpy.__doc__


def test_another_dtype_is_refused(kernels, warm, y):
    message = r"saxpy\(\): `x` is `const float \*`, but got an array of float64"
    for x in (y.view(dtype="f8"), Foreign(y.view(dtype="f8"))):
        with pytest.raises(TypeError, match=message):
            kernels.saxpy(y, x, 1.0, 4, grid=1, block=4)


def test_memory_that_fits_one_pointer_is_checked_for_the_next(kernels, warm, ctx, y):
    doubles = ctx.empty(4, "f8")
    for _ in range(3):
        kernels.wide(y, doubles, grid=1, block=1)
    with pytest.raises(TypeError, match="an array of float64"):
        kernels.wide(doubles, y, grid=1, block=1)


def test_strided_waives_contiguity_and_nothing_else(kernels, warm, y, driver):
    sliced = Foreign(y, shape=(4,), strides=(8,))
    with pytest.raises(ValueError, match=r"`x` is not C-contiguous.*strided\(x\)"):
        kernels.saxpy(y, sliced, 1.0, 4, grid=1, block=4)
    kernels.saxpy(y, cu.strided(sliced), 1.0, 4, grid=1, block=4)
    assert last(driver).arguments[1] == address(y)
    doubles = Foreign(y, shape=(2,), strides=(16,), typestr="<f8")
    with pytest.raises(TypeError, match="an array of float64"):
        kernels.saxpy(y, cu.strided(doubles), 1.0, 2, grid=1, block=2)


def test_read_only_memory_fits_only_a_const_pointer(kernels, warm, y, driver):
    frozen = Foreign(y, data=(y.value, True))
    for x in (frozen, cu.Buffer.from_pointer(frozen, 8, "f4")):
        kernels.saxpy(y, x, 1.0, 8, grid=1, block=8)
        with pytest.raises(ValueError, match="`y` is read-only"):
            kernels.saxpy(x, y, 1.0, 8, grid=1, block=8)
    assert len(driver.launches) == 2


def test_a_misaligned_vector_pointer_is_refused(kernels, warm, y):
    with pytest.raises(ValueError, match="must be aligned to 16 bytes"):
        kernels.wide(y[1:5], None, grid=1, block=1)


def test_untyped_and_pinned_memory_passes(kernels, warm, ctx, driver):
    plain, pinned = ctx.mem_alloc(32), ctx.pinned(8, np.float32)
    kernels.saxpy(plain, pinned, 1.0, 8, grid=1, block=8)
    expected = [address(plain), struct.pack("Q", pinned.ctypes.data)]
    assert last(driver).arguments[:2] == expected


def test_what_is_closed_is_refused(kernels, warm, y, stream):
    view = kernels.View(data=y)
    stream.close()
    with pytest.raises(ValueError, match="`stream`: the Stream is closed"):
        kernels.saxpy(y, y, 1.0, 8, grid=1, block=8, stream=stream)
    y.close()
    with pytest.raises(ValueError, match="`y`: the Buffer is closed"):
        kernels.saxpy(y, y, 1.0, 8, grid=1, block=8)
    with pytest.raises(ValueError, match="`data`: the Buffer is closed"):
        kernels.gather(None, view, grid=1, block=8)


def test_memory_that_is_closed_at_any_step_of_a_launch_stays_closed(
    kernels, warm, ctx, y, stream, driver
):
    def launch(x):
        kernels.saxpy(y, x, 1.0, 8, grid=1, block=8, stream=stream)

    def close_at(step, x):
        countdown = itertools.count(step, -1)
        return lambda *event: next(countdown) or x.close()

    for step in range(40):
        x = ctx.mem_alloc(32)
        address = x.value
        sys.setprofile(close_at(step, x))
        with contextlib.suppress(ValueError):
            launch(x)
        sys.setprofile(None)
        assert x.closed
        with pytest.raises(ValueError, match="`x`: the DevicePtr is closed"):
            launch(x)
        cu._core.lifetime.backlog.settle()
        assert not driver.is_live(address)


def test_another_devices_memory_needs_peer_access(kernels, warm, ctx, y, driver):
    driver.peers.clear()
    with cu.Ctx(1) as other:
        x = other.zeros(8, np.float32)
        with pytest.raises(ValueError, match="`x` is on device 1, which device 0"):
            kernels.saxpy(y, x, 1.0, 8, grid=1, block=8)
        ctx.enable_peer_access(other)
        kernels.saxpy(y, x, 1.0, 8, grid=1, block=8)
        driver.peers.clear()
    assert len(driver.launches) == 1


def test_a_struct_and_a_float3_have_the_padding_of_c(kernels, warm, ctx, driver):
    class Particle(ctypes.Structure):
        _fields_ = (
            ("tag", ctypes.c_char),
            ("mass", ctypes.c_double),
            ("position", ctypes.c_float * 3),
            ("cells", ctypes.c_short * 3),
        )

    given = kernels.Particle(tag=65, mass=2.5, position=(1, 2, 3), cells=[4, 5, 6])
    kernels.weigh(ctx.empty(1, "f8"), given, np.arange(3), grid=1, block=1)
    assert last(driver).arguments[1:] == [
        bytes(Particle(b"A", 2.5, (1, 2, 3), (4, 5, 6))),
        np.arange(3, dtype="f4").tobytes(),
    ]
    assert kernels.Particle.dtype == np.dtype(
        [("tag", "i1"), ("mass", "f8"), ("position", "f4", 3), ("cells", "i2", 3)],
        align=True,
    )


def test_a_pointer_to_structs_takes_records_of_their_size(kernels, ctx, driver):
    out = ctx.empty(2, "f8")
    kernels.masses(out, ctx.empty(2, kernels.Particle.dtype), grid=1, block=2)
    with pytest.raises(TypeError, match="got an array of 12-byte records"):
        kernels.masses(out, ctx.empty(2, "f4,f8"), grid=1, block=2)
    others = ctx.empty(2, [("z", "i8", kernels.Particle.dtype.itemsize // 8)])
    with pytest.raises(TypeError, match="records with other fields"):
        kernels.masses(out, others, grid=1, block=2)
    assert len(driver.launches) == 1


def test_a_complex_number_is_no_float(kernels, warm, y):
    with pytest.raises(TypeError, match="`a` must be a real number"):
        kernels.saxpy(y, y, np.complex64(1 + 2j), 8, grid=1, block=8)


@pytest.mark.parametrize(
    "shape", [{"grid": 0, "block": 0}, {"grid": (3, 0), "block": 8}, {"threads": 0}]
)
def test_an_empty_grid_does_nothing(kernels, warm, ctx, driver, shape):
    empty = ctx.empty(0, np.float32)
    kernels.saxpy(empty, empty, 1.0, 0, **shape)
    assert not driver.launches
    with pytest.raises(TypeError, match="`a` must be a number"):
        kernels.saxpy(empty, empty, None, 0, **shape)


@pytest.mark.parametrize(
    ("shape", "grid", "block"),
    [
        ({"threads": 10_000}, (14, 1, 1), (BEST_BLOCK, 1, 1)),
        ({"threads": 40}, (1, 1, 1), (64, 1, 1)),
        ({"threads": 1000, "block": 100}, (10, 1, 1), (100, 1, 1)),
        ({"threads": (100, 50)}, (4, 3, 1), (32, BEST_BLOCK // 32, 1)),
        ({"threads": 500, "block": 100, "cluster": 4}, (8, 1, 1), (100, 1, 1)),
        ({"grid": [2, 3], "block": np.int32(5)}, (2, 3, 1), (5, 1, 1)),
    ],
)
def test_the_grid_covers_the_threads(kernels, warm, y, driver, shape, grid, block):
    kernels.saxpy(y, y, 1.0, 8, **shape)
    assert (last(driver).grid, last(driver).block) == (grid, block)


def test_cluster_and_cooperative_become_attributes(kernels, warm, y, launching):
    kernels.saxpy(y, y, 1.0, 8, grid=(4, 2), block=8, cluster=(2, 2), cooperative=True)
    assert sorted(launching.attributes) == [(2, (1, 0, 0)), (4, (2, 2, 1))]
    kernels.saxpy(y, y, 1.0, 8, grid=(4, 2), block=8)
    assert launching.attributes == []


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (
            {"block": 2048},
            r"block \(2048, 1, 1\) has 2048 threads; this kernel allows 1024",
        ),
        ({"block": 0}, r"block \(0, 1, 1\) has no threads"),
        (
            {"grid": (1, 70_000)},
            r"grid \(1, 70000, 1\) is 70000 in y; the device allows 65535",
        ),
        (
            {"shared": 1 << 20},
            f"`shared` is 1048576 bytes; the device allows {MOST_SHARED}",
        ),
    ],
)
def test_a_broken_limit_is_named(kernels, warm, y, shape, message):
    with pytest.raises(cu.InvalidValueError, match=f"saxpy: {message}"):
        kernels.saxpy(y, y, 1.0, 8, **{"grid": 1, "block": 8, **shape})


def test_much_shared_memory_needs_no_opt_in(kernels, warm, y, driver):
    kernels.saxpy(y, y, 1.0, 8, grid=1, block=8, shared=100_000)
    assert last(driver).shared == 100_000


def test_the_default_stream_is_the_arrays_librarys(kernels, warm, y, stream, driver):
    kernels.saxpy(y, y, 1.0, 8, grid=1, block=8)
    assert last(driver).stream == LEGACY
    kernels.saxpy(y, Foreign(y, stream=stream.value), 1.0, 8, grid=1, block=8)
    assert last(driver).stream == stream.value
    kernels.saxpy(y, y, 1.0, 8, grid=1, block=8, stream=cu.Stream.PER_THREAD)
    assert last(driver).stream == PER_THREAD


def test_another_librarys_stream_serves_when_the_last_ctx_has_closed(standin, python):
    run = python("""
        from standin.install import install
        install()
        import cu
        from cuda.bindings import driver as raw

        with cu.Ctx(0):
            _, theirs = raw.cuStreamCreate(0)
            left = cu.mem_alloc(8)
        stream = cu.Stream.from_handle(int(theirs))
        stream.get_ctx().memset_d8_async(left, 1, stream=stream)
        print(stream.get_ctx().zeros(2, "i4").to_host())
    """)
    assert run.stdout == "[0 0]\n", run.stderr


def test_another_librarys_stream_is_taken_directly(kernels, warm, y, stream, driver):
    theirs = SimpleNamespace(__cuda_stream__=lambda: (0, stream.value))
    kernels.saxpy(y, y, 1.0, 8, grid=1, block=8, stream=theirs)
    assert last(driver).stream == stream.value


def test_the_context_is_the_streams_or_the_arrays_or_the_current(kernels, ctx, driver):
    def device_of_the_last_launch():
        return driver.things[driver.live("CUmodule")[-1].context].data

    with pytest.raises(cu.InvalidContextError, match="no context is current"):
        kernels.count(1, grid=1, block=1)
    with cu.Ctx(1) as other:
        kernels.saxpy(ctx.empty(8, "f4"), None, 1.0, 8, grid=1, block=8)
        kernels.count(1, grid=1, block=1, stream=ctx.stream_create())
        assert device_of_the_last_launch() == 0
        kernels.count(1, grid=1, block=1)
        assert device_of_the_last_launch() == 1
        assert cu.ctx_get_current() == other


def test_a_driver_may_want_the_context_current(kernels, warm, y, stream, launching):
    launching.takes_the_streams_context = False
    kernels.saxpy(y, y, 1.0, 8, grid=1, block=8, stream=stream)
    assert len(launching.model.launches) == 1
    assert cu.ctx_get_current() is None


def test_closing_the_context_unloads_the_code(kernels, driver):
    for _ in range(2):
        before = len(driver.live("CUmodule"))
        with cu.Ctx(1) as ctx:
            y = ctx.empty(8, "f4")
            for _ in range(3):
                kernels.saxpy(y, y, 1.0, 8, grid=1, block=8)
            assert len(driver.live("CUmodule")) == before + 1
        assert len(driver.live("CUmodule")) == before
        assert not driver.retains[1]


def test_memory_outlives_its_queued_kernel(kernels, warm, ctx, y, stream, driver):
    with driver.held():
        x, inside = ctx.mem_alloc(32), ctx.mem_alloc(32)
        addresses = x.value, inside.value
        kernels.saxpy(y, x, 1.0, 8, grid=1, block=8, stream=stream)
        kernels.gather(y, kernels.View(data=inside), grid=1, block=8, stream=stream)
        del x, inside
        gc.collect()
        assert all(map(driver.is_live, addresses))


def test_a_list_for_a_grid_may_change_between_launches(kernels, y, driver):
    grid = [1, 2]
    for grid[0] in (1, 2, 3):
        kernels.saxpy(y, y, 1.0, 8, grid=grid, block=8)
        assert last(driver).grid == (*grid, 1)


def test_threads_do_not_share_arguments(kernels, ctx, y, driver, monkeypatch):
    seen = []
    monkeypatch.setitem(driver.kernels, "saxpy", lambda y, x, a, n: seen.append(n))

    def work(first):
        for n in range(first, first + 25):
            kernels.saxpy(y, y, 1.0, n, grid=1, block=8)

    threads = [threading.Thread(target=work, args=(25 * n,)) for n in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(struct.unpack("i", n)[0] for n in seen) == list(range(200))


def test_a_repeated_launch_asks_the_driver_nothing(kernels, ctx, y, stream, driver):
    kernels.saxpy(y, y, 1.0, 8, grid=1, block=8, stream=stream)
    with ctx.current():
        driver.calls.clear()
        kernels.saxpy(y, y, 2.0, 4, grid=2, block=8, stream=stream)
        assert driver.calls == {"cuLaunchKernelEx": 1}


def test_a_launcher_gives_its_function(kernels, ctx, y, driver):
    function = kernels.saxpy.function(ctx)
    function.launch(y, None, np.float32(2), np.int32(8), threads=8, shared=100_000)
    launch = last(driver)
    assert (launch.name, launch.block, launch.shared) == ("saxpy", (32, 1, 1), 100_000)
    assert launch.arguments[2] == np.float32(2).tobytes()


def test_a_repeated_raw_launch_passes_and_keeps_what_the_first_did(
    kernels, ctx, driver
):
    module, stream = ctx.module_load_data(PTX), ctx.stream_create()
    launch, number = module.get_function("increase").launch, module.value
    shape = {"grid": 1, "block": 4, "stream": stream}
    spare = ctx.mem_alloc(16)  # Freeing it would wait for the held work.
    with driver.held():
        for amount in (np.int32(-1), np.int32(2), np.float32(0.1), np.float32(-3)):
            data = ctx.mem_alloc(16)
            launch(data, amount, np.uint32(4), **shape)
            assert last(driver).arguments[:2] == [address(data), amount.tobytes()]
            where = data.value
            data.close()
            assert is_kept(driver, where)
        with pytest.raises(ValueError, match=r"`args\[0\]`: the DevicePtr is closed"):
            launch(data, amount, np.uint32(4), **shape)
        with pytest.raises(TypeError, match=r"`args\[1\]` has 8 bytes"):
            launch(None, np.float64(1), np.uint32(4), **shape)
        launch.__self__.close()
        with pytest.raises(ValueError, match="this Function is closed"):
            launch(spare, amount, np.uint32(4), **shape)
        module.close()
        assert is_kept(driver, number)
    stream.synchronize()
    assert not is_kept(driver, number)


def test_a_raw_launch_checks_as_far_as_sizes_tell(kernels, ctx, y, driver):
    launch, a, n = kernels.saxpy.function(ctx).launch, np.float32(2), np.int32(8)
    with pytest.raises(TypeError, match=r"`args\[2\]` is a Python float"):
        launch(y, y, 2.0, n, grid=1, block=8)
    with pytest.raises(TypeError, match="`args` has 3 items; the kernel takes 4"):
        launch(y, y, a, grid=1, block=8)
    with pytest.raises(cu.InvalidValueError, match="has 2048 threads"):
        launch(y, y, a, n, grid=1, block=2048)
    with cu.Ctx(1) as other, pytest.raises(ValueError, match="another context"):
        launch(y, y, a, n, grid=1, block=8, stream=other.stream_create())
    launch(y, y, a, n, grid=0, block=8)
    assert not driver.launches
    launch(y, cu.strided(Foreign(y, shape=(4,), strides=(8,))), a, n, grid=1, block=4)
    assert last(driver).arguments[1] == address(y)


def test_variables_are_converted_and_checked(kernels, ctx, launching):
    launching.variables.update(weights=24, counter=4, origin=40)
    kernels.counter.write(-7, ctx)
    kernels.weights.write([[1, 2, 3], [4, 5, 6.5]], ctx)
    kernels.origin.write(kernels.Particle(mass=2.0), ctx)
    assert kernels.counter.buffer(ctx).to_host() == np.int32(-7)
    with ctx.current():
        assert kernels.counter.read() == -7
        assert kernels.weights.read().tolist() == [[1, 2, 3], [4, 5, 6.5]]
        assert kernels.origin.read() == kernels.Particle(mass=2.0)
        with pytest.raises(OverflowError, match="`counter` must be from"):
            kernels.counter.write(2**31)
        with pytest.raises(ValueError, match="`weights` must have 2 items, not 6"):
            kernels.weights.write(np.zeros(6, "f4"))


@pytest.fixture
def replayed(driver, monkeypatch):
    """The `x` and `a` of each saxpy that runs."""
    seen = []

    def saxpy(y, x, a, n):
        seen.append((x, struct.unpack("f", a)[0]))

    monkeypatch.setitem(driver.kernels, "saxpy", saxpy)
    return seen


def test_a_captured_argument_changes_by_name(kernels, warm, y, stream, replayed):
    replayed.clear()
    with stream.capture() as batch:
        kernels.saxpy(y, y, 1.0, 8, grid=1, block=8)
        kernels.saxpy(y, y, 2.0, 8, grid=0, block=8)
        kernels.saxpy(y, y, 3.0, 8, grid=1, block=8, stream=stream)
    assert not replayed
    batch.update(2, a=4.0)
    batch.update(1, a=5.0)
    batch.launch()
    batch.update(-1, x=None)
    batch.launch()
    x, null = address(y), bytes(8)
    assert replayed == [(x, 1.0), (x, 4.0), (x, 1.0), (null, 4.0)]


def test_a_batch_keeps_the_memory_of_an_update(
    kernels, ctx, y, stream, driver, replayed
):
    with stream.capture() as batch:
        kernels.saxpy(y, y, 1.0, 8, grid=1, block=8)
    x = ctx.mem_alloc(32)
    value = x.value
    batch.update(kernels.saxpy, x=x)
    x.close()
    batch.launch()
    assert replayed == [(struct.pack("Q", value), 1.0)]
    batch.update(kernels.saxpy, x=y)
    cu._core.lifetime.backlog.settle()
    assert not driver.is_live(value)


def test_a_wrong_update_changes_nothing(kernels, y, stream, replayed):
    with stream.capture() as batch:
        for a in (1.0, 2.0):
            kernels.saxpy(y, y, a, 8, grid=1, block=8)
    with pytest.raises(TypeError, match="no parameter `alpha`; it has y, x, a, n"):
        batch.update(0, alpha=2.0)
    with pytest.raises(OverflowError, match=r"saxpy\(\): `n` must be from"):
        batch.update(0, a=9.0, n=2**40)
    with pytest.raises(ValueError, match=r"2 launches of saxpy; .* \[0, 1\]"):
        batch.update(kernels.saxpy, a=9.0)
    with pytest.raises(IndexError, match="has 2 launches"):
        batch.update(2, a=9.0)
    batch.update(0, n=4)
    batch.launch()
    assert [a for _, a in replayed] == [1.0, 2.0]


def test_a_raw_kernels_parameters_are_asked_for_in_a_context(ctx, driver, monkeypatch):
    def answer(call):
        if not driver.current:
            return cu.InvalidContextError.code
        poke(call.paramSize, 8)
        return cu.InvalidValueError.code if call.paramIndex else None

    monkeypatch.setattr(driver, "cuKernelGetParamInfo", answer, raising=False)
    with pytest.raises(TypeError, match="takes 1"):
        cu.Kernel.from_handle(0x1230).launch(grid=1, block=1)
