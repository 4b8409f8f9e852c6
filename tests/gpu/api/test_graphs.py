"""Graphs built node by node, and changed before and after instantiation."""

import gc
import threading
import weakref

import numpy as np
import pytest
from gpu.api.recipes import kernel_node, read, write_value

import cu
from cu import GraphNodeType as Type
from cu import LaunchAttributeId as Id

pytestmark = pytest.mark.gpu


@pytest.fixture
def graph(ctx):
    return ctx.graph_create()


@pytest.fixture
def data(ctx):
    return ctx.zeros(1, np.int32)


@pytest.fixture
def replay(data, stream):
    """Launches an executable graph, and returns what is then in `data`."""

    def launch(executable):
        executable.launch(stream)
        stream.synchronize()
        return data.to_host().item()

    return launch


@pytest.fixture
def adding(add, data):
    return lambda amount, **form: kernel_node(add, data, np.int32(amount), **form)


@pytest.fixture
def graph_adding(ctx, adding):
    def build(amount):
        graph = ctx.graph_create()
        graph.add_kernel_node([], adding(amount))
        return graph

    return build


def copying(source, target):
    return cu.Memcpy3D(
        src_device=source, dst_device=target, width_in_bytes=4, height=1, depth=1
    )


def setting(target, value, form=cu.MemsetNodeParams, **rest):
    return form(dst=target, value=value, element_size=4, width=1, height=1, **rest)


def test_a_kernel_node(graph, adding, add, replay):
    node = graph.add_kernel_node([], adding(1))
    node.kernel_node_set_params(adding(20))
    found = node.kernel_node_get_params()
    assert (found.func, found.kernel_params[1]) == (add, np.int32(20).tobytes())
    executable = graph.instantiate()
    assert replay(executable) == 20
    executable.kernel_node_set_params(node, adding(300))
    assert replay(executable) == 320


def test_a_kernel_nodes_attributes_are_copied(graph, adding):
    first, second = (graph.add_kernel_node([], adding(1)) for _ in range(2))
    first.kernel_node_set_attribute(Id.PRIORITY, -1)
    second.kernel_node_copy_attributes(first)
    assert first.kernel_node_get_attribute(Id.PRIORITY) == -1
    assert second.kernel_node_get_attribute(Id.PRIORITY) == -1


def test_a_memcpy_node(ctx, graph, data, replay):
    source = ctx.to_device(np.array([1, 2, 3], np.int32))
    node = graph.add_memcpy_node([], copying(source, data), ctx)
    node.memcpy_node_set_params(copying(source[1:], data))
    assert node.memcpy_node_get_params().src_device == source.ptr + 4
    executable = graph.instantiate()
    assert replay(executable) == 2
    executable.memcpy_node_set_params(node, copying(source[2:], data), ctx)
    assert replay(executable) == 3


def test_a_memset_node(ctx, graph, data, replay):
    node = graph.add_memset_node([], setting(data, 1), ctx)
    node.memset_node_set_params(setting(data, 2))
    assert node.memset_node_get_params().value == 2
    executable = graph.instantiate()
    assert replay(executable) == 2
    executable.memset_node_set_params(node, setting(data, 3), ctx)
    assert replay(executable) == 3


def test_a_host_node(graph, replay):
    calls = []

    def noting(word):
        return cu.HostNodeParams(fn=lambda: calls.append(word))

    node = graph.add_host_node([], noting("first"))
    node.host_node_set_params(noting("second"))
    node.host_node_get_params().fn()
    executable = graph.instantiate()
    replay(executable)
    executable.host_node_set_params(node, noting("third"))
    gc.collect()
    replay(executable)
    replay(executable)
    assert calls == ["second", "second", "third", "third"]


def test_a_callback_lives_as_long_as_a_graph_can_call_it(ctx, graph, replay):
    def callback():
        calls.append(1)

    calls, reference = [], weakref.ref(callback)
    graph.add_host_node([], cu.HostNodeParams(fn=callback))
    executable = graph.instantiate()
    graph.close()
    del callback
    gc.collect()
    replay(executable)
    assert calls == [1]
    executable.close()
    ctx.synchronize()
    gc.collect()
    assert reference() is None


def test_a_child_graph_node(graph, graph_adding, replay):
    node = graph.add_child_graph_node([], graph_adding(1))
    (inner,) = node.child_graph_node_get_graph().get_nodes()
    assert (node.get_type(), inner.get_type()) == (Type.GRAPH, Type.KERNEL)
    executable = graph.instantiate()
    assert replay(executable) == 1
    executable.child_graph_node_set_params(node, graph_adding(20))
    assert replay(executable) == 21


def test_an_event_record_node(ctx, graph, replay):
    first, second, third = (ctx.event_create() for _ in range(3))
    node = graph.add_event_record_node([], first)
    node.event_record_node_set_event(second)
    assert node.event_record_node_get_event() == second
    executable = graph.instantiate()
    replay(executable)
    executable.event_record_node_set_event(node, third)
    replay(executable)
    assert second.elapsed_time(third) > 0
    with pytest.raises(cu.InvalidHandleError):
        first.elapsed_time(third)


def test_an_event_wait_node(ctx, graph, stream):
    first, second, third = (ctx.event_create() for _ in range(3))
    node = graph.add_event_wait_node([], first)
    node.event_wait_node_set_event(second)
    assert node.event_wait_node_get_event() == second
    executable, other, gate = (
        graph.instantiate(),
        ctx.stream_create(),
        threading.Event(),
    )
    executable.event_wait_node_set_event(node, third)
    executable.upload(stream)
    other.launch_host_func(lambda: gate.wait(10))
    third.record(other)
    executable.launch(stream)
    was_done = stream.query()
    gate.set()
    stream.synchronize()
    assert (was_done, third.query()) == (False, True)


def test_a_node_of_memory_operations(ctx, graph, replay):
    cell = ctx.mem_alloc(4)

    def writing(value):
        return cu.BatchMemOpNodeParams(ctx=ctx, param_array=[write_value(cell, value)])

    node = graph.add_batch_mem_op_node([], writing(1))
    node.batch_mem_op_node_set_params(writing(2))
    (operation,) = node.batch_mem_op_node_get_params().param_array
    assert operation.write_value.value == 2
    executable = graph.instantiate()
    replay(executable)
    assert read(ctx, cell, 1) == 2
    executable.batch_mem_op_node_set_params(node, writing(3))
    replay(executable)
    assert read(ctx, cell, 1) == 3


@pytest.mark.parametrize(
    ("verb", "params", "kind"),
    [
        ("signal", cu.ExtSemSignalNodeParams(), Type.EXT_SEMAS_SIGNAL),
        ("wait", cu.ExtSemWaitNodeParams(), Type.EXT_SEMAS_WAIT),
    ],
)
def test_a_node_for_no_semaphores_lets_work_through(
    graph, adding, replay, verb, params, kind
):
    stem = f"external_semaphores_{verb}_node"
    node = getattr(graph, f"add_{stem}")([], params)
    getattr(node, f"{stem}_set_params")(params)
    assert (node.get_type(), getattr(node, f"{stem}_get_params")()) == (kind, params)
    graph.add_kernel_node([node], adding(5))
    executable = graph.instantiate()
    assert replay(executable) == 5
    getattr(executable, f"{stem}_set_params")(node, params)
    assert replay(executable) == 10


def test_nodes_allocate_and_free(ctx, graph, here, data, replay):
    props = cu.MemPoolProps(alloc_type=cu.MemAllocationType.PINNED, location=here)
    params = cu.MemAllocNodeParams(pool_props=props, bytesize=1 << 20)
    allocation = graph.add_mem_alloc_node([], params)
    fill = graph.add_memset_node([allocation], setting(params.dptr, 7), ctx)
    copy = graph.add_memcpy_node([fill], copying(params.dptr, data), ctx)
    free = graph.add_mem_free_node([copy], params.dptr)
    found = allocation.mem_alloc_node_get_params()
    assert (found.bytesize, found.dptr) == (1 << 20, free.mem_free_node_get_params())
    with graph.instantiate() as executable:
        assert replay(executable) == 7
    graph.close()
    device, high = ctx.device, cu.GraphMemAttribute.RESERVED_MEM_HIGH
    assert device.get_graph_mem_attribute(high) >= 1 << 20
    device.graph_mem_trim()
    device.set_graph_mem_attribute(high, 0)
    assert device.get_graph_mem_attribute(high) == 0


def test_nodes_of_any_type_go_through_one_function(
    ctx, graph, data, adding, graph_adding, replay
):
    calls, event = [], ctx.event_create()
    source = ctx.mem_alloc(4)
    copy = cu.MemcpyNodeParams(copy_ctx=ctx, copy_params=copying(source, data))
    write = cu.BatchMemOpNodeParamsV2(ctx=ctx, param_array=[write_value(source, 0)])
    chain = {
        Type.EMPTY: {"type": Type.EMPTY},
        Type.MEMSET: {"memset": setting(source, 100, cu.MemsetNodeParamsV2, ctx=ctx)},
        Type.MEMCPY: {"memcpy": copy},
        Type.KERNEL: {"kernel": adding(20, form=cu.KernelNodeParamsV3)},
        Type.GRAPH: {"graph": cu.ChildGraphNodeParams(graph=graph_adding(3))},
        Type.HOST: {"host": cu.HostNodeParamsV2(fn=lambda: calls.append(1))},
        Type.EVENT_RECORD: {"event_record": cu.EventRecordNodeParams(event=event)},
        Type.WAIT_EVENT: {"event_wait": cu.EventWaitNodeParams(event=event)},
        Type.BATCH_MEM_OP: {"mem_op": write},
    }
    nodes = []
    for case in chain.values():
        nodes.append(graph.add_node(nodes[-1:], cu.GraphNodeParams(**case)))
    assert [node.get_type() for node in nodes] == list(chain)
    assert (replay(graph.instantiate()), calls) == (123, [1])
    assert read(ctx, source, 1) == 0


def test_nodes_of_any_type_are_changed_through_one_function(graph, adding, replay):
    def params(amount):
        return cu.GraphNodeParams(kernel=adding(amount, form=cu.KernelNodeParamsV3))

    node = graph.add_node([], params(1))
    node.set_params(params(20))
    executable = graph.instantiate()
    assert replay(executable) == 20
    executable.node_set_params(node, params(300))
    assert replay(executable) == 320


def test_edges_are_added_listed_and_removed(graph):
    a, b, c = (graph.add_empty_node() for _ in range(3))
    graph.add_dependencies([a, a], [b, c])
    assert set(graph.get_nodes()) == {a, b, c}
    assert graph.get_root_nodes() == b.get_dependencies().dependencies == [a]
    assert set(a.get_dependent_nodes().dependent_nodes) == {b, c}
    graph.remove_dependencies([a], [b])
    assert graph.get_edges() == ([a], [c], [cu.GraphEdgeData()])
    c.destroy()
    assert graph.get_edges() == ([], [], [])


def test_an_edge_keeps_its_data(graph, adding):
    a, b = (graph.add_kernel_node([], adding(1)) for _ in range(2))
    edge = cu.GraphEdgeData(
        from_port=cu.GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
        type=cu.GraphDependencyType.PROGRAMMATIC,
    )
    graph.add_dependencies([a], [b], [edge])
    assert graph.get_edges().edge_data == b.get_dependencies().edge_data == [edge]


def test_a_clone_changes_alone(graph, adding, replay):
    node = graph.add_kernel_node([], adding(1))
    clone = graph.clone()
    node.find_in_clone(clone).kernel_node_set_params(adding(20))
    assert (replay(graph.instantiate()), replay(clone.instantiate())) == (1, 21)


def test_a_disabled_node_does_nothing(graph, adding, replay):
    node = graph.add_kernel_node([], adding(1))
    executable = graph.instantiate()
    node.set_enabled(executable, False)
    assert (node.get_enabled(executable), replay(executable)) == (False, 0)
    node.set_enabled(executable, True)
    assert (node.get_enabled(executable), replay(executable)) == (True, 1)


def test_a_graph_is_drawn(graph_adding, tmp_path):
    graph_adding(1).debug_dot_print(tmp_path / "dot", cu.GraphDebugDotFlags.VERBOSE)
    text = (tmp_path / "dot").read_text()
    assert text.startswith("digraph") and "add" in text


def test_instantiation_takes_parameters(graph_adding, stream, replay):
    flags = cu.GraphInstantiateFlags.AUTO_FREE_ON_LAUNCH
    params = cu.GraphInstantiateParams(
        flags=flags | cu.GraphInstantiateFlags.UPLOAD, upload_stream=stream
    )
    executable = graph_adding(5).instantiate_with_params(params)
    assert (executable.get_flags(), replay(executable)) == (flags, 5)


def test_a_failed_instantiation_says_why(graph):
    node = graph.add_host_node([], cu.HostNodeParams(fn=print))
    params = cu.GraphInstantiateParams(flags=cu.GraphInstantiateFlags.DEVICE_LAUNCH)
    with pytest.raises(cu.Error, match="NODE_OPERATION_NOT_SUPPORTED") as caught:
        graph.instantiate_with_params(params)
    assert caught.value.reason.err_node == node


def test_an_update_takes_the_parameters_of_another_graph(graph_adding, replay):
    executable = graph_adding(1).instantiate()
    executable.update(graph_adding(20))
    assert replay(executable) == 20


def test_a_failed_update_says_why(ctx, graph, data, graph_adding, replay):
    executable = graph_adding(1).instantiate()
    node = graph.add_memset_node([], setting(data, 9), ctx)
    with pytest.raises(cu.GraphExecUpdateFailureError, match="TYPE_CHANGED") as caught:
        executable.update(graph)
    assert caught.value.reason.error_node == node
    graph.add_empty_node()
    with pytest.raises(cu.GraphExecUpdateFailureError) as caught:
        executable.update(graph)
    assert caught.value.reason.result is cu.GraphExecUpdateResult.ERROR_TOPOLOGY_CHANGED
    assert replay(executable) == 1


def add_conditional(ctx, graph, dependencies, handle, kind, size):
    """Returns the bodies."""
    conditional = cu.ConditionalNodeParams(handle=handle, type=kind, size=size, ctx=ctx)
    params = cu.GraphNodeParams(conditional=conditional)
    graph.add_node(dependencies, params)
    return params.conditional.graphs


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (cu.GraphConditionalNodeType.IF, [20, 10]),
        (cu.GraphConditionalNodeType.SWITCH, [10, 20, 30]),
    ],
)
def test_a_kernel_chooses_the_branch(ctx, nvcc, graph, data, replay, kind, expected):
    choose = ctx.module_load(nvcc("conditional")).get_function("choose")
    handle, choice = graph.conditional_handle_create(ctx), ctx.zeros(1, np.int32)
    first = graph.add_kernel_node([], kernel_node(choose, handle, choice))
    bodies = add_conditional(ctx, graph, [first], handle, kind, len(expected))
    for number, body in enumerate(bodies, 1):
        body.add_memset_node([], setting(data, 10 * number), ctx)
    executable = graph.instantiate()
    for value, result in enumerate(expected):
        ctx.memset_d32(choice, value)
        assert replay(executable) == result


def test_a_loop_runs_until_a_kernel_ends_it(ctx, nvcc, graph, data, replay):
    count_up = ctx.module_load(nvcc("conditional")).get_function("count_up")
    handle = graph.conditional_handle_create(
        ctx, 1, cu.ConditionalHandleFlags.ASSIGN_DEFAULT
    )
    kind = cu.GraphConditionalNodeType.WHILE
    (body,) = add_conditional(ctx, graph, [], handle, kind, 1)
    body.add_kernel_node([], kernel_node(count_up, handle, data, np.int32(17)))
    assert replay(graph.instantiate()) == 17


def test_a_user_object_ends_with_its_last_reference(ctx, graph):
    destroyed = threading.Event()
    user_object = ctx.user_object_create(destroyed.set)
    user_object.retain(2)
    graph.retain_user_object(user_object, 2)
    user_object.release(2)
    graph.release_user_object(user_object, 1)
    user_object.close()
    ctx.synchronize()
    assert not destroyed.is_set()
    graph.close()
    # The driver tells from a thread of its own, and the next call acts on that.
    for _ in range(500):
        ctx.synchronize()
        if destroyed.wait(0.01):
            break
    assert destroyed.is_set()
