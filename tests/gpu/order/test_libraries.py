"""Order with the work of PyTorch, CuPy, JAX, and code that has only an address."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from cuda.bindings import driver
from gpu.order.launches import DELAY, TIMINGS, N, add, copy, fill, full, nap, values

import cu

pytestmark = pytest.mark.gpu


def checked(results):
    assert not results[0], results
    return results[-1]


# Each of these returns one memory twice: as `cu` is given it, and as the library's array.


def own_array(ctx, library):
    array = library.full(0)
    return array, array


def slice_of_array(ctx, library):
    array = library.full(0, 2 * N)[N:]
    return array[:], array


def strided_array(ctx, library):
    array = library.full(0)
    return cu.strided(array[:: N - 1]), array


def wrapped_array(ctx, library):
    array = library.full(0)
    return cu.Buffer.from_pointer(array, N, np.int32), array


def wrapped_address(ctx, library):
    array = library.full(0)
    address = library.address(array)
    return cu.Buffer.from_pointer(address, N, np.int32, owner=array), array


def buffer_by_dlpack(ctx, library):
    buffer = full(ctx, 0)
    return buffer, library.from_dlpack(buffer)


def buffer_by_interface(ctx, library):
    buffer = full(ctx, 0)
    return buffer, library.from_interface(buffer)


def exported_slice(ctx, library):
    buffer = full(ctx, 0, 2 * N)
    return buffer[N:], library.from_dlpack(buffer[N:])


BUFFERS = [
    wrapped_array,
    wrapped_address,
    buffer_by_dlpack,
    buffer_by_interface,
    exported_slice,
]


@pytest.mark.parametrize("share", [own_array, slice_of_array, strided_array, *BUFFERS])
def test_a_call_comes_between_the_librarys_operations(ctx, library, first, share):
    (ours, theirs), seen, total = share(ctx, library), full(ctx, 0), 0
    for current in library.streams().values():
        library.switch(current)
        for _, (before, during) in TIMINGS[:2]:
            library.pause(before)
            theirs += 1
            copy(seen, ours, during, first)
            theirs += 1
            add(ours, 1, during, first)
            total += 3
            assert (library.values(theirs), values(seen)) == ({total}, {total - 2})


@pytest.mark.parametrize("kind", ["blocking", "legacy", "per-thread", "its own"])
def test_the_library_reads_what_a_call_wrote_on_any_stream(ctx, library, kind):
    streams = {
        "blocking": ctx.stream_create(),
        "legacy": cu.Stream.LEGACY,
        "per-thread": cu.Stream.PER_THREAD,
        "its own": library.stream(),
    }
    x = library.full(0)
    for value, current in enumerate(library.streams().values(), start=1):
        library.switch(current)
        fill(x, value, DELAY, streams[kind])
        assert library.values(x) == {value}


def test_calls_on_two_blocking_streams_are_ordered_by_an_array(ctx, library):
    """Each waits for the legacy stream by itself, but not for the other."""
    library.switch(library.default)
    x, y = library.full(0), full(ctx, 0)
    one, other = ctx.stream_create(), ctx.stream_create()
    for value, (before, during) in TIMINGS:
        fill(x, value, before, one)
        copy(y, x, during, other)
        fill(x, -1, 0, one)
        assert values(y) == {value}


def test_the_library_reads_what_a_copy_or_memset_wrote(ctx, library, first):
    x, seven = library.full(0), full(ctx, 7)
    nap(DELAY, first)
    ctx.memcpy_dtod_async(x, seven, stream=first)
    assert library.values(x) == {7}
    nap(DELAY, first)
    ctx.memset_d32_async(x, 8, stream=first)
    assert library.values(x) == {8}


@pytest.mark.parametrize("share", BUFFERS)
def test_a_buffers_copy_follows_work_on_its_view(ctx, library, share):
    (buffer, view), total = share(ctx, library), 0
    for current in library.streams().values():
        library.switch(current)
        library.pause(DELAY)
        view += 1
        assert values(buffer) == {total + 1}
        add(view, 1, DELAY)
        total += 2
        assert values(buffer) == {total}


@pytest.mark.parametrize("share", BUFFERS)
def test_calls_on_a_buffer_and_on_its_view_are_ordered(ctx, library, first, share):
    (buffer, view), y = share(ctx, library), full(ctx, 0)
    for value, (before, during) in TIMINGS:
        fill(buffer, value, before, first)
        copy(y, view, during)
        fill(buffer, -1, 0, first)
        assert values(y) == {value}


def test_a_call_on_two_libraries_arrays_is_ordered_with_both(ctx, torch, cupy, first):
    x, y = torch.full(0), cupy.full(0)
    for value, stream in enumerate((None, first, None, first), start=1):
        torch.pause(DELAY)
        x += 1
        copy(y, x, DELAY // 2, stream)
        assert cupy.values(y) == {value}


def test_work_on_a_view_is_awaited_after_the_view_has_gone(ctx, library, first):
    x, y = full(ctx, 0), full(ctx, 0)
    view = library.from_dlpack(x)
    library.switch(library.stream())
    library.pause(DELAY)
    view += 7
    del view
    copy(y, x, 0, first)
    assert values(y) == {7}


def test_memory_is_not_reused_under_a_view_that_died_in_another_thread(ctx, library):
    views, stream = [library.from_dlpack(full(ctx, 0))], library.stream()
    ctx.synchronize()

    def work():
        library.use(stream)
        view = views.pop()
        library.pause(3 * DELAY)
        view += 7

    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()
    bystanders = [full(ctx, 0) for _ in range(8)]
    ctx.synchronize()
    assert all(values(each) == {0} for each in bystanders)


def test_an_array_is_not_held_and_can_be_freed_at_once(ctx, library, gate, first):
    y, x = full(ctx, 0), library.full(7)
    gate.hold(first)
    copy(y, x, DELAY, first)
    allocated = library.allocated()
    del x
    assert library.allocated() < allocated
    assert gate.is_holding()
    gate.open()
    bystanders = [library.full(-1) for _ in range(8)]
    assert values(y) == {7}
    del bystanders


def test_a_tensor_can_be_resized_at_once(ctx, torch, first):
    for _ in range(3):
        x = torch.full(0)
        fill(x, 7, DELAY, first)
        x.resize_(16 * N)
        bystanders = [torch.full(0) for _ in range(8)]
        ctx.synchronize()
        assert torch.values(x[:N]) == {7}
        assert all(torch.values(each) == {0} for each in bystanders)


def test_an_unordered_array_is_awaited(ctx, library, first):
    x, y = library.full(0), full(ctx, 0)
    for value in (1, 2, 3):
        library.pause(DELAY)
        x += 1
        copy(y, cu.unordered(x), 0, first)
        assert values(y) == {value}


def test_the_library_does_not_wait_for_an_unordered_call(library, gate, first):
    x = library.full(0)
    gate.hold(first, writes=cu.unordered(x))
    x += 7
    assert library.values(x) == {7}
    assert gate.is_holding()


@pytest.mark.parametrize("unordered", ["array", "stream"])
def test_an_array_is_held_where_the_library_does_not_wait(ctx, library, unordered):
    stream = ctx.stream_create(
        cu.StreamFlags.NON_BLOCKING, ordered=unordered != "stream"
    )
    x, y = library.full(7), full(ctx, 0)
    ctx.synchronize()
    copy(y, cu.unordered(x) if unordered == "array" else x, DELAY, stream)
    del x
    bystanders = [library.full(-1) for _ in range(8)]
    ctx.synchronize()
    assert values(y) == {7}
    del bystanders


# Arrays that are known only by a protocol.


class ByInterface:
    def __init__(self, array, stream):
        self.array = array
        self.__cuda_array_interface__ = {
            **array.__cuda_array_interface__,
            "stream": stream.ptr,
        }


class ByDlpack:
    def __init__(self, array, stream):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("protocol", [ByInterface, ByDlpack])
def test_other_arrays_are_awaited_and_held(ctx, cupy, first, protocol):
    x, y = cupy.full(0), full(ctx, 0)
    cupy.pause(DELAY)
    x += 7
    copy(y, protocol(x, cupy.module.cuda.get_current_stream()), DELAY, first)
    del x
    bystanders = [cupy.full(-1) for _ in range(8)]
    assert values(y) == {7}
    del bystanders


@pytest.mark.parametrize("names_a_stream", [False, True])
def test_a_jax_array_is_not_donated_under_a_launch(ctx, jax, first, names_a_stream):
    step = jax.jit(lambda array: array + 100, donate_argnums=0)
    make = jax.jit(lambda: jax.numpy.full(N, 7, np.int32))
    step(make()).block_until_ready()
    for us in (DELAY, 500, DELAY):
        x, y = make(), full(ctx, 0)
        copy(y, x, us, first if names_a_stream else None)
        with suppress(ValueError, RuntimeError):
            step(x).block_until_ready()
        assert values(y) == {7}


@pytest.mark.parametrize("take", ["asarray", "array", "from_dlpack"])
def test_jax_takes_a_buffer_after_its_writes(ctx, jax, first, take):
    for value, stream in enumerate((first, first, None, ctx.stream_create()), start=1):
        x = full(ctx, 0)
        fill(x, value, DELAY, stream)
        assert set(np.asarray(getattr(jax.numpy, take)(x)).tolist()) == {value}


def test_the_array_interface_waits_for_writes(ctx, first):
    x, host = full(ctx, 0), np.zeros(N, np.int32)
    reader = checked(driver.cuStreamCreate(1))
    for value in (1, 2):
        fill(x, value, DELAY, first)
        address, _ = x.__cuda_array_interface__["data"]
        checked(driver.cuMemcpyDtoHAsync(host, address, host.nbytes, reader))
        checked(driver.cuStreamSynchronize(reader))
        assert set(host.tolist()) == {value}
    checked(driver.cuStreamDestroy(reader))


# Work by bare address, as cuBLAS does it, and streams that are known only by number.


def read_by_memcpy(ctx, x):
    host = np.zeros(N, np.int32)
    ctx.memcpy_dtoh(host, x)
    return host


def read_through_a_copy(ctx, x):
    y = ctx.empty(N, np.int32)
    y.copy_from(x)
    return y.to_host()


READS = {
    "to_host": lambda ctx, x: x.to_host(),
    "a view's to_host": lambda ctx, x: x[N - 1 :].to_host(),
    "memcpy_dtoh": read_by_memcpy,
    "copy_from": read_through_a_copy,
}


@pytest.mark.parametrize("read", READS)
def test_a_copy_follows_work_on_an_address_that_was_taken(ctx, first, read):
    for stream in (cu.Stream.LEGACY, ctx.stream_create(), first):
        for x in (full(ctx, 0), ctx.zeros(N, np.int32)):
            address, number = x.value, stream.value
            ctx.synchronize()
            nap(DELAY, stream)
            checked(driver.cuMemsetD32Async(address, 7, N, number))
            assert set(READS[read](ctx, x).tolist()) == {7}


def test_a_stream_may_be_destroyed_right_after_a_call(ctx, second):
    x, y = full(ctx, 0), full(ctx, 0)
    for value in (1, 2, 3):
        raw = checked(driver.cuStreamCreate(1))
        fill(x, value, DELAY, cu.Stream.from_handle(int(raw)))
        checked(driver.cuStreamDestroy(raw))
        copy(y, x, 0, second)
        assert values(y) == values(x) == {value}


@pytest.mark.parametrize("is_destroyed", [False, True])
def test_a_copy_follows_a_stream_that_was_named_in_an_export(ctx, first, is_destroyed):
    x, y, raw = full(ctx, 0), full(ctx, 0), checked(driver.cuStreamCreate(1))
    capsule = x.__dlpack__(stream=int(raw))
    nap(DELAY, cu.Stream.from_handle(int(raw)))
    checked(driver.cuMemsetD32Async(address_in(capsule), 7, N, raw))
    if is_destroyed:
        checked(driver.cuStreamDestroy(raw))
    assert values(x) == {7}
    copy(y, x, 0, first)
    assert values(y) == {7}
    if not is_destroyed:
        checked(driver.cuStreamDestroy(raw))


def address_in(capsule):
    """The first field of its tensor. `buffer.value` would make `cu` more careful."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return ctypes.c_uint64.from_address(tensor).value


def test_pytorchs_current_stream_may_be_destroyed_later(ctx, torch, first):
    x, y, tensor = full(ctx, 0), full(ctx, 0), torch.full(7)
    raw, cuda = checked(driver.cuStreamCreate(1)), torch.module.cuda
    ctx.synchronize()
    with cuda.stream(cuda.ExternalStream(int(raw))):
        copy(x, tensor, DELAY)
    checked(driver.cuStreamDestroy(raw))
    copy(y, x, 0, first)
    assert values(y) == values(x) == {7}


def test_an_export_on_the_per_thread_stream_stays_with_its_thread(ctx, cupy):
    exported, x, y = full(ctx, 0), full(ctx, 0), full(ctx, 0)

    def work():
        with ctx.current():
            cupy.use(cupy.module.cuda.Stream.ptds)
            view = cupy.from_dlpack(exported)
            fill(x, 7, 3 * DELAY, cu.Stream.PER_THREAD)
            return view

    with ThreadPoolExecutor(1) as pool:
        view = pool.submit(work).result()
        copy(y, x, 0, cu.Stream.PER_THREAD)
        assert values(y) == values(x) == {7}
    del view
