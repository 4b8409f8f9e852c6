"""Each resource is released once, and only when nothing needs it."""

import gc
import sysconfig
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_kernels import Kernels
from releases import eventually, is_kept

import cu
from cu._core.lifetime.backlog import settle


@pytest.mark.parametrize("way", ["close", "with", "collection", "releaser", "context"])
def test_each_way_releases_once(ctx, driver, way):
    ptr = ctx.mem_alloc(64)
    address = ptr.value
    if way == "with":
        with ptr:
            assert is_kept(driver, address)
    elif way == "collection":
        ptr = None
    else:
        {
            "close": ptr.close,
            "releaser": lambda: cu.mem_free(ptr),
            "context": ctx.close,
        }[way]()
        ptr.close()
        with pytest.raises(ValueError, match="closed"):
            _ = ptr.value
    assert driver.is_live(address) == (way == "collection")
    assert not is_kept(driver, address)


def test_use_after_close_raises_at_once_but_a_view_keeps_the_memory(ctx, driver):
    ptr = ctx.mem_alloc(64)
    address, view = ptr.value, ptr + 16
    ptr.close()
    with pytest.raises(ValueError, match="`dst`: the DevicePtr is closed"):
        ctx.memset_d8(ptr, 0)
    ctx.memset_d8(view, 1)
    with pytest.raises(ValueError, match="borrowed"):
        cu.mem_free(view)
    assert is_kept(driver, address)
    del view
    assert not is_kept(driver, address)


def test_a_release_waits_for_every_stream_without_blocking(ctx, driver):
    ptr, work = ctx.mem_alloc(64), Kernels(ctx)
    address, streams = ptr.value, [ctx.stream_create() for _ in range(2)]
    with driver.held():
        for stream in streams:
            work.increase(ptr, 1, 16, stream)
        ptr.close()
        streams[0].synchronize()
        streams[1].close()
        assert is_kept(driver, address)
    assert eventually(lambda: not is_kept(driver, address))


def test_a_queued_copy_keeps_the_host_array(ctx, driver):
    ptr, stream, host = ctx.mem_alloc(64), ctx.stream_create(), np.ones(64, np.uint8)
    watcher = weakref.ref(host)
    with driver.held():
        ctx.memcpy_htod_async(ptr, host, stream=stream)
        del host
        assert watcher() is not None
        stream.synchronize()
        assert watcher() is None


def test_work_on_a_borrowed_stream_is_waited_for_after_its_owner_destroys_it(
    ctx, driver
):
    number, ptr = ctx.stream_create().detach(), ctx.mem_alloc(64)
    address = ptr.value
    with driver.held():
        ctx.memset_d8_async(ptr, 1, stream=cu.Stream.from_handle(number))
        with ctx.current():
            cu.stream_destroy(cu.Stream.from_handle(number))
        ptr.close()
        assert is_kept(driver, address)
    assert eventually(lambda: not is_kept(driver, address))


def test_a_texture_and_a_tensor_map_keep_their_memory(ctx, driver):
    pointers = [ctx.mem_alloc(256) for _ in range(2)]
    addresses = [ptr.value for ptr in pointers]
    linear = cu.ResourceDescLinear(dev_ptr=pointers[0], size_in_bytes=256)
    texture = ctx.tex_object_create(cu.ResourceDesc(linear=linear), cu.TextureDesc())
    bytes_ = cu.TensorMapDataType.UINT8
    tensor_map = ctx.tensor_map_encode_tiled(bytes_, pointers[1], [256], [], [16], [1])
    del linear, pointers
    assert all(is_kept(driver, each) for each in addresses)
    del texture, tensor_map
    assert not any(is_kept(driver, each) for each in addresses)


def test_a_graph_keeps_what_it_captured_until_its_last_launch_is_done(ctx, driver):
    stream, ptr = ctx.stream_create(), ctx.mem_alloc(64)
    address, work = ptr.value, Kernels(ctx)
    with stream.capture() as batch:
        work.increase(ptr, 1, 16)
    del ptr, work
    with driver.held():
        batch.launch()
        batch.close()
        assert is_kept(driver, address)
    assert eventually(lambda: not is_kept(driver, address))


def test_a_graph_that_another_library_captures_keeps_the_memory(ctx, driver):
    from cuda.bindings import driver as raw

    stream, ptr, doomed = ctx.stream_create(), ctx.mem_alloc(64), ctx.mem_alloc(64)
    address = ptr.value
    with ctx.current():
        raw.cuStreamBeginCapture(stream.value, raw.CUstreamCaptureMode(0))
        cu.memset_d8_async(ptr, 1, stream=stream)
        del ptr, doomed
        status, graph = raw.cuStreamEndCapture(stream.value)
        assert not status
        assert is_kept(driver, address)
        raw.cuGraphDestroy(graph)
    assert eventually(lambda: not is_kept(driver, address))


def test_a_context_goes_after_its_children_even_in_one_cycle_of_garbage(driver):
    ctx = cu.ctx_create(cu.device_get(1))
    value, cycle = cu.ctx_pop_current().value, [ctx]
    cycle += [ctx.stream_create(), ctx.zeros(8, np.int32), Kernels(ctx), cycle]
    del ctx, cycle
    gc.collect()
    assert eventually(lambda: not driver.is_live(value))


def test_closing_a_context_closes_what_was_made_through_it_and_nothing_else(driver):
    with cu.Ctx(0) as first, cu.Ctx(0) as second:
        mine, theirs, nobodys = first.mem_alloc(8), second.mem_alloc(8), cu.mem_alloc(8)
        executable = first.graph_create().instantiate()
        first.close()
        closed = [each.closed for each in (mine, executable, theirs, nobodys)]
        assert closed == [True, True, False, False]
        with pytest.raises(ValueError, match="Ctx is closed"):
            first.mem_get_info()


def test_only_closing_releases_a_primary_context(python):
    run = python("""
        from standin.install import install
        import gc, cu
        driver = install()
        cu.Ctx(0).close()
        cu.Ctx(1).zeros(4, "i4")
        gc.collect()
        print(dict(driver.retains), driver.faults)
    """)
    assert (run.stdout, run.stderr) == ("{0: 0, 1: 1} []\n", "")


def test_a_release_never_runs_inside_a_callback(ctx, driver):
    stream, held = ctx.stream_create(), [ctx.mem_alloc(8), ctx.mem_alloc(8)]
    addresses = [ptr.value for ptr in held]
    stream.launch_host_func(lambda: (held[0].close(), held.clear()))
    assert eventually(lambda: not any(is_kept(driver, each) for each in addresses))


@pytest.mark.parametrize("mode", list(cu.StreamCaptureMode))
def test_a_release_never_breaks_a_capture(ctx, driver, mode):
    stream, work = ctx.stream_create(), Kernels(ctx)
    doomed = [ctx.mem_alloc(8), ctx.mem_alloc(8), ctx.empty(1 << 26, np.uint8)]
    addresses = [ptr.value for ptr in doomed]
    for ptr, on in zip(doomed, (stream, None, None), strict=True):
        work.increase(ptr, 1, 1, on)
    del ptr
    with stream.capture(mode) as batch:
        doomed.clear()
        ctx.empty(12345, np.uint8)
    assert batch.graph.value
    assert eventually(lambda: not any(is_kept(driver, each) for each in addresses))


def test_an_exception_ends_the_capture(ctx, driver):
    stream = ctx.stream_create()
    with pytest.raises(KeyError), stream.capture() as batch:
        ctx.zeros(4, np.int32)
        raise KeyError
    assert not stream.is_capturing()
    with pytest.raises(ValueError, match="no graph"):
        batch.launch()


def test_methods_work_from_any_thread_and_leave_its_context(ctx, driver):
    def job(other):
        with other.current():
            stream = ctx.stream_create()
            return stream.get_ctx() == ctx, cu.ctx_get_current() == other

    with cu.Ctx(1) as other, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(job, [other] * 8)) == {(True, True)}
        assert (
            pool.submit(lambda: ctx.mem_alloc(8) and cu.ctx_get_current()).result()
            is None
        )


def test_closing_in_another_thread_does_not_release_under_a_call(ctx, driver):
    stream = ctx.stream_create()
    value, seen = stream.value, []

    def handler(name, arguments):
        if name == "cuStreamGetPriority":
            closer = threading.Thread(target=stream.close)
            closer.start()
            closer.join()
            seen.append(is_kept(driver, value))
        return driver(name, arguments)

    driver.wire.handler = handler
    stream.get_priority()
    assert seen == [True]
    assert not is_kept(driver, value)


def test_running_out_of_memory_first_waits_for_what_is_being_freed(ctx, driver):
    stream, most = ctx.stream_create(), ctx.mem_alloc(driver.capacity * 2 // 3)
    with driver.held():
        Kernels(ctx).increase(most, 1, 1, stream)
        most.close()
        threading.Timer(0.05, driver.resume).start()
        again = ctx.mem_alloc(driver.capacity * 2 // 3)
    with pytest.raises(
        cu.OutOfMemoryError, match=r"asked for 715,827,882 .* 357,913,942 of"
    ):
        ctx.mem_alloc(again.nbytes)


def test_cleanup_is_silent_after_a_fault_and_at_exit(python):
    run = python("""
        from standin.install import install
        import warnings, cu
        warnings.simplefilter("error")
        driver = install()
        left_over = [cu.Ctx(1).zeros(4, "i4"), cu.Ctx(1).stream_create()]
        left_over.append(left_over)
        try:
            with cu.Ctx(0) as ctx, ctx.stream_create() as stream, ctx.mem_alloc(8):
                ctx.zeros(4, "i4", stream=stream)
                driver.sticky = 700
                stream.synchronize()
        except cu.Error as error:
            print(type(error).__name__, error.function, error.__context__)
    """)
    assert (run.stdout, run.stderr) == (
        "IllegalAddressError cuStreamSynchronize None\n",
        "",
    )


def test_a_forked_child_is_told_to_spawn_and_leaves_the_driver_alone(python):
    run = python("""
        from standin.install import install
        import gc, os, cu
        driver = install()
        ctx = cu.Ctx(0)
        held = [ctx.mem_alloc(8), ctx.stream_create(), ctx.zeros(4, "i4")]
        if os.fork():
            os.wait()
        else:
            driver.calls.clear()
            for call in (held[1].synchronize, held[1].is_capturing, held[2].to_host):
                try:
                    call()
                except cu.NotInitializedError as error:
                    print("spawn" in str(error))
            del call, held
            ctx.close()
            print({name for name in driver.calls if "GetError" not in name})
    """)
    assert (run.stdout, run.stderr) == ("True\nTrue\nTrue\nset()\n", "")


def test_a_finalizer_in_a_cycle_can_use_its_handles_and_keep_them(ctx, driver):
    saved = []

    class Solver:
        def __del__(self):
            self.stream.synchronize()
            saved.append(self)

    # The handles are older than their holder, and so are finalized before it.
    handles = ctx.stream_create(), ctx.to_device([7])
    solver = Solver()
    solver.stream, solver.data, solver.cycle = *handles, solver
    value = solver.stream.value
    del solver, handles
    gc.collect()
    ctx.to_device([8])
    assert saved[0].data.to_host(stream=saved[0].stream) == 7
    saved.clear()
    gc.collect()
    # The thread that the copies started may be the one to release it.
    assert eventually(lambda: not is_kept(driver, value))


def test_a_capture_ends_with_its_stream(ctx, driver):
    stream = ctx.stream_create()
    stream.begin_capture()
    graph = stream.get_capture_info().graph
    del stream
    settle()
    assert (driver.captures, graph.closed) == ([], True)


def test_a_failed_capture_lets_go_of_its_work(ctx, driver):
    stream, data, work = ctx.stream_create(), ctx.mem_alloc(16), Kernels(ctx)
    stream.begin_capture()
    work.increase(data, 1, 4, stream)
    graph = stream.get_capture_info().graph
    driver.captures[0].is_valid = False
    work.increase(data, 1, 4, stream)
    with pytest.raises(cu.StreamCaptureInvalidatedError):
        stream.end_capture()
    address = data.value
    data.close()
    assert (graph.closed, is_kept(driver, address)) == (True, False)


def test_the_graph_of_a_capture_is_used_in_its_context(ctx, driver, monkeypatch):
    stream, contexts = ctx.stream_create(), []
    monkeypatch.setattr(
        driver, "cuGraphGetNodes", lambda _: contexts.append(driver.current)
    )
    stream.begin_capture()
    stream.get_capture_info().graph.get_nodes()
    stream.end_capture()
    assert set(contexts) == {ctx.value}


def test_a_kernel_node_needs_a_current_context(ctx, driver):
    graph, params = ctx.graph_create(), cu.KernelNodeParams()
    general = cu.GraphNodeParams(kernel=cu.KernelNodeParamsV3())
    for add, given in (
        (cu.graph_add_kernel_node, params),
        (cu.graph_add_node, general),
    ):
        with pytest.raises(cu.InvalidContextError, match=r"cuGraphAdd.*is current"):
            add(graph, [], given)


def test_calls_on_a_graph_never_overlap(ctx, driver):
    graph, inside, most = ctx.graph_create(), [], []

    def handler(name, arguments):
        if name == "cuGraphAddEmptyNode":
            inside.append(name)
            time.sleep(0.002)
            most.append(len(inside))
            inside.pop()
        return driver(name, arguments)

    driver.wire.handler = handler
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: graph.add_empty_node(), range(12)))
    assert set(most) == {1}


def test_a_launch_that_blocks_holds_up_no_other_graph(ctx, driver):
    graph, added = ctx.graph_create(), []
    executable = graph.instantiate()

    def handler(name, arguments):
        if name == "cuGraphLaunch":
            added.append(pool.submit(graph.add_empty_node).result(timeout=10))
        return driver(name, arguments)

    driver.wire.handler = handler
    with ThreadPoolExecutor(1) as pool:
        executable.launch()
    assert len(added) == 1


@pytest.mark.parametrize("end", ["close", "drop"])
@pytest.mark.parametrize("put", [None, cu.ctx_push_current, cu.ctx_set_current])
def test_a_context_that_is_destroyed_later_does_not_stay_current(driver, ctx, end, put):
    with ctx.current():
        owners = [cu.ctx_create(ctx.device)]
        value, memory = owners[0].value, cu.mem_alloc(8)
        if put:
            put(cu.ctx_get_current())
        owners[0].close() if end == "close" else owners.clear()
        assert driver.is_live(value)
        assert cu.ctx_get_current() == ctx
        closer = threading.Thread(target=memory.close)
        closer.start(), closer.join()
        assert eventually(lambda: not driver.is_live(value))
    assert cu.ctx_get_current() is None


def test_created_contexts_leave_the_stack_in_any_order(driver):
    first, second = (cu.ctx_create(cu.device_get(0)) for _ in range(2))
    with first.current():
        first.close()
    assert cu.ctx_get_current() == second
    second.close()
    assert cu.ctx_get_current() is None


def test_a_context_closed_by_another_thread_lasts_while_its_maker_has_it(driver):
    first = cu.ctx_create(cu.device_get(0))
    value = first.value
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.close).result()
    # Without the GIL an object may end on its own thread, which then pops the context at once.
    if driver.current or not sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert driver.is_live(driver.current)
    cu.ctx_create(cu.device_get(0)).close()
    assert cu.ctx_get_current() is None
    assert eventually(lambda: not driver.is_live(value))


def test_a_destroyed_context_is_never_pushed_again(driver):
    def make_and_close():
        cu.ctx_create(cu.device_get(0)).close()
        return driver.current

    with ThreadPoolExecutor(1) as pool:
        with cu.ctx_create(cu.device_get(0)) as first:
            pool.submit(cu.ctx_set_current, first).result()
        assert not pool.submit(make_and_close).result()


def test_a_created_context_that_is_given_away_stays_current(driver):
    from cuda.bindings import driver as raw

    value = cu.ctx_create(cu.device_get(0)).detach()
    assert driver.current == value
    raw.cuCtxDestroy(value)
