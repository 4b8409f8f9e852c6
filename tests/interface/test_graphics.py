"""A graphics buffer in a `with` block."""

import numpy as np
import pytest
from core.order.bench import raw, words_at
from cuda.bindings.driver import CUstreamCaptureMode
from standin.clocks import WRITE
from standin.things import THREAD_LOCAL, Call
from standin.wire import peek, poke

import cu
from cu._core.interop import dlpack

SIZE, ALREADY_MAPPED, NOT_MAPPED = 64, 208, 211


class Graphics:
    """Plays the driver's side of one buffer. Mapping and unmapping count as writes."""

    def __init__(self, driver, address):
        self.driver, self.address, self.is_mapped = driver, address, False

    def cuGraphicsMapResources(self, a):
        return ALREADY_MAPPED if self.is_mapped else self._switch(a)

    def cuGraphicsUnmapResources(self, a):
        return self._switch(a) if self.is_mapped else NOT_MAPPED

    def cuGraphicsResourceGetMappedPointer(self, a):
        poke(a.pDevPtr, self.address)
        poke(a.pSize, SIZE)

    def _switch(self, a):
        assert (a.count, self.driver.is_live(peek(a.resources))) == (1, True)
        self.is_mapped = not self.is_mapped
        accesses = self.driver.order.accesses([(WRITE, self.address, SIZE)])
        self.driver._queue(a.hStream, Call("the graphics API", accesses=accesses))


@pytest.fixture
def graphics(ctx, driver, monkeypatch):
    with ctx.mem_alloc(2 * SIZE) as memory:
        # `cu` would know the start of the allocation for its own.
        played = Graphics(driver, memory.value + SIZE)
        for name in filter(lambda name: name.startswith("cu"), dir(played)):
            monkeypatch.setattr(driver, name, getattr(played, name), raising=False)
        driver.order.clear()
        yield played
        ctx.synchronize()
        assert not played.is_mapped


@pytest.fixture
def resource(ctx, graphics):
    return ctx.graphics_gl_register_buffer(7)


@pytest.mark.parametrize("exportable", [False, True])
@pytest.mark.parametrize("ordered", [True, False])
def test_work_on_any_stream_lies_between_mapping_and_unmapping(
    ctx, driver, resource, ordered, exportable
):
    first = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    second = ctx.stream_create(cu.StreamFlags.NON_BLOCKING, ordered=ordered)
    with driver.held():
        with resource.mapped(
            (-1, 4), np.uint32, stream=first, exportable=exportable
        ) as buffer:
            assert (buffer.shape, buffer.dtype) == ((4, 4), np.uint32)
            if not ordered:
                first.synchronize()
            ctx.memset_d32_async(buffer[1:], 5, stream=second)
        with resource.mapped(dtype=np.uint32) as buffer:
            assert buffer.to_host()[4:].tolist() == [5] * 12
    assert not list(driver.order.races)


def test_the_buffer_its_views_and_its_graphs_are_refused_after_the_block(ctx, resource):
    stream = ctx.stream_create()
    with resource.mapped() as buffer:
        view = buffer[8:]
        view.zero()
        with stream.capture() as batch:
            view.zero()
    with pytest.raises(ValueError, match="closed"):
        buffer.zero()
    for use in (
        view.zero,
        view.to_host,
        lambda: ctx.memset_d8(view.ptr, 0),
        batch.launch,
    ):
        with pytest.raises(ValueError, match="only inside its `with` block"):
            use()
    with resource.mapped():
        batch.launch()


@pytest.mark.parametrize(("shape", "dtype"), [((-1, 3), "f4"), (-1, "S5")])
def test_a_shape_that_does_not_divide_the_buffer_is_refused(resource, shape, dtype):
    with (
        pytest.raises(ValueError, match="64 bytes do not divide"),
        resource.mapped(shape, dtype),
    ):
        pytest.fail("the block ran")
    with resource.mapped((5, 3), "f4") as part:
        assert part.nbytes == 60


EXPORTS = {
    "DLPack": lambda buffer: buffer.__dlpack__(),
    "DLPack with no stream": lambda buffer: buffer.__dlpack__(stream=-1),
    "the array interface": lambda buffer: buffer.__cuda_array_interface__,
    "a view": lambda buffer: buffer[8:].view(dtype=np.uint32).__dlpack__(),
    "a wrapper": lambda b: cu.Buffer.from_pointer(
        b.ptr, 4, "u1", owner=[]
    ).__dlpack__(),
}


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_only_an_exportable_buffer_goes_to_another_library(resource, export):
    with resource.mapped() as buffer, pytest.raises(BufferError, match="exportable"):
        export(buffer)
    with resource.mapped(exportable=True) as buffer:
        assert export(buffer)


def test_another_librarys_graph_is_refused_the_mapped_memory(ctx, resource):
    stream = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    with resource.mapped() as buffer, ctx.current():
        raw("cuStreamBeginCapture", stream.value, CUstreamCaptureMode(THREAD_LOCAL))
        with pytest.raises(BufferError, match="exportable"):
            buffer.zero(stream=stream)
        raw("cuGraphDestroy", raw("cuStreamEndCapture", stream.value))


def test_a_texture_is_refused_the_mapped_memory(ctx, resource):
    def texture(buffer):
        linear = cu.ResourceDescLinear(dev_ptr=buffer, size_in_bytes=SIZE)
        return ctx.tex_object_create(cu.ResourceDesc(linear=linear), cu.TextureDesc())

    with resource.mapped() as buffer, pytest.raises(BufferError, match="exportable"):
        texture(buffer)
    with resource.mapped(exportable=True) as buffer:
        texture(buffer).close()


@pytest.fixture(params=["of cu", "known only by number"])
def theirs(request, ctx):
    """The number of a consumer's stream."""
    with ctx.current():
        if request.param == "of cu":
            with ctx.stream_create(cu.StreamFlags.NON_BLOCKING) as stream:
                yield stream.value
        else:
            yield (number := raw("cuStreamCreate", 1))
            raw("cuStreamDestroy", number)


def test_an_export_may_outlive_the_block_and_the_resource(
    ctx, driver, resource, graphics, theirs
):
    mapped = words_at(graphics.address, SIZE // 4)
    mapped[:] = range(16)
    with driver.held():
        with resource.mapped(dtype=np.uint32, exportable=True) as buffer:
            array = dlpack.consume(buffer, stream=theirs)
            raw("cuMemsetD32Async", array.address, 7, 2, theirs)
        assert not graphics.is_mapped
        resource.close()
        ctx.synchronize()
    assert mapped.tolist() == [7, 7, *range(2, 16)]
    assert not list(driver.order.races)
    # The graphics API may now move its buffer, and the pool reuse what is free.
    mapped[:] = 0
    ctx.zeros(SIZE, np.uint8)
    assert words_at(array.address, 16).tolist() == [7, 7, *range(2, 16)]


def test_a_graph_of_an_exportable_block_serves_the_next(ctx, resource, graphics):
    stream, mapped = ctx.stream_create(), words_at(graphics.address, SIZE // 4)
    with resource.mapped(exportable=True) as buffer, stream.capture() as batch:
        ctx.memset_d32_async(buffer[:4], 5)
    ctx.synchronize()
    mapped[:] = 1
    with resource.mapped(exportable=True):
        batch.launch()
    ctx.synchronize()
    assert mapped.tolist() == [5] + [1] * 15


def test_an_error_leaves_it_unmapped(resource, graphics):
    with pytest.raises(KeyError), resource.mapped():
        raise KeyError
    assert not graphics.is_mapped
    with pytest.raises(ValueError, match="64"), resource.mapped(SIZE + 1):
        pass


def test_a_second_mapping_is_refused_and_leaves_the_first(ctx, resource, graphics):
    with resource.mapped() as buffer:
        with pytest.raises(ValueError, match="already mapped"), resource.mapped():
            pass
        buffer.zero()
    ctx.graphics_map_resources([resource])
    with pytest.raises(cu.AlreadyMappedError), resource.mapped():
        pass
    ctx.graphics_unmap_resources([resource])


def test_closing_inside_the_block_unregisters_after_it(ctx, driver, resource):
    value = resource.value
    with resource.mapped() as buffer:
        resource.close()
        buffer.zero()
    ctx.synchronize()
    assert not driver.is_live(value)
