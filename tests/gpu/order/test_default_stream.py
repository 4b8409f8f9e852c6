"""Where a call goes that names no stream."""

import importlib.util

import pytest
from gpu.order.launches import DELAY, add, copy, full, values

import cu

pytestmark = pytest.mark.gpu


def busy(*streams):
    return [not cu.Stream.from_object(stream).query() for stream in streams]


@pytest.fixture
def currents(torch, cupy):
    return torch.module.cuda.current_stream(), cupy.module.cuda.get_current_stream()


def test_an_enclosing_capture_comes_first(library, first):
    x = library.full(0)
    with first.capture() as batch:
        add(x, 1)
    assert library.values(x) == {0}
    batch.launch()
    assert library.values(x) == {1}


@pytest.mark.parametrize("kind", ["torch", "cupy", "buffer", "no memory"])
def test_then_the_arrays_library_and_then_pytorch(
    ctx, torch, cupy, currents, gate, kind
):
    arrays = {"torch": torch.full(0), "cupy": cupy.full(0), "buffer": full(ctx, 0)}
    ctx.synchronize()
    gate.hold(writes=arrays.get(kind))
    assert busy(*currents) == [kind != "cupy", kind == "cupy"]
    assert gate.is_holding()


def test_a_repeated_launch_follows_the_current_stream(ctx, torch, gate):
    x, streams = full(ctx, 0), [torch.stream() for _ in range(3)]
    for count, stream in enumerate(streams, start=1):
        torch.use(stream)
        gate.hold(reads=x)
        assert busy(*streams) == [number < count for number in range(3)]


def test_without_pytorch_comes_cupy_and_then_the_legacy_stream(python):
    if not importlib.util.find_spec("cupy"):
        pytest.skip("needs CuPy")
    run = python("""
        import cu
        from gpu.order.gates import Gate
        from gpu.order.launches import full

        def lands_on(stream):
            gate = Gate(ctx)
            gate.hold(writes=x)
            is_busy = not cu.Stream.from_object(stream).query()
            gate.open()
            ctx.synchronize()
            return is_busy

        with cu.Ctx(0) as ctx:
            x = full(ctx, 0)
            print(lands_on(cu.Stream.LEGACY))
            import cupy
            with cupy.cuda.Stream(non_blocking=True) as stream:
                array = cupy.empty(1)
                print(lands_on(stream))
    """)
    assert run.stdout == "True\nTrue\n", run.stderr


def test_launches_on_buffers_and_on_arrays_are_ordered(ctx, library):
    x, y = full(ctx, 0), library.full(0)
    for value, current in enumerate(library.streams().values(), start=1):
        library.switch(current)
        add(x, 1, DELAY)
        copy(y, x)
        assert library.values(y) == values(x) == {value}
