"""Views, libraries' numbers, lists, records and handles, as kernels see them."""

import numpy as np
import pytest

import cu

pytestmark = pytest.mark.gpu

ONE = {"grid": 1, "block": 1}
NUMBERED = 10 * np.arange(4)[:, None] + np.arange(5)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def cells(ctx, *values):
    return [ctx.to_device(np.float32([value])) for value in values]


def test_a_kernel_knows_the_bounds_of_a_view(natural, ctx):
    y, x = ctx.zeros(8, "f4"), ctx.to_device(np.arange(1, 9, dtype="f4"))
    natural.copy(y[:5], x, **ONE)
    assert y.to_host().tolist() == [1, 2, 3, 4, 5, 0, 0, 0]
    matrix = ctx.zeros((4, 5), "f4")
    natural.number(matrix, **ONE)
    np.testing.assert_array_equal(matrix.to_host(), NUMBERED)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_strided_array_is_taken_as_it_is(natural, library):
    module = pytest.importorskip(library)
    place = {"device": "cuda"} if library == "torch" else {}
    array, expected = module.zeros((11, 9), dtype=module.float32, **place), np.zeros(
        (11, 9)
    )
    natural.number_plane(array[1::2, 1::2].T, **ONE)
    expected[1::2, 1::2] = NUMBERED.T
    assert array.tolist() == expected.tolist()


def test_static_extents_and_layouts_of_tensors(natural, torch):
    columns = torch.rand(3, 2, device="cuda").T
    rows = torch.zeros(2, 3, device="cuda")
    before = rows._version
    natural.tiles(rows, columns, **ONE)
    assert torch.equal(rows, columns)
    assert rows._version == before + 1
    cube = torch.rand(4, 3, 2, device="cuda").permute(2, 1, 0)
    out = torch.zeros(24, device="cuda")
    natural.flatten(out, cube, **ONE)
    assert torch.equal(out, cube.flatten())


def test_a_jax_array_is_read_through_a_view(natural, ctx):
    jnp = pytest.importorskip("jax.numpy")
    out = ctx.zeros(24, "f4")
    natural.flatten(out, jnp.arange(24.0).reshape(2, 3, 4), **ONE)
    assert out.to_host().tolist() == list(range(24))


def test_views_in_structs_and_variables(natural, ctx):
    out, x = ctx.zeros((1, 1), "f4"), ctx.to_device(np.float32([2, 3, 4]))
    natural.work(natural.Job(in_=x, out=out, weights=(1, 10)), **ONE)
    assert out.to_host()[0, 0] == 20
    natural.table.write(x, ctx)
    natural.look_up(out, **ONE)
    assert out.to_host()[0, 0] == 4


def test_numbers_mean_to_the_kernel_what_they_mean_to_python(natural, ctx):
    z, out = ctx.to_device(np.complex64([1 + 2j])), ctx.zeros(9, "f4")
    natural.square(z, 10j, **ONE)
    assert z.to_host()[0] == -3 + 14j
    values = -6, (0.5, 1, 1.5, 2), (28, -0.0625), 8, (1, -2)
    natural.narrow(out, *values, ctx.to_device(np.uint8([0x50])), **ONE)
    assert out.to_host().tolist() == [-6, 0.5, 2, 28, -0.0625, 8, 1, -2, 3]
    natural.weigh(out, np.array([(1.5, 4)], natural.Body.dtype)[0], **ONE)
    assert out.to_host()[0] == 6


def test_tensors_of_narrow_floats_pass(natural, torch):
    out = torch.zeros(9, device="cuda")
    packed = torch.tensor([0x50], dtype=torch.uint8, device="cuda")
    values = 0, [0] * 4, (0, 0), 1, (0, 0)
    natural.narrow(out, *values, packed.view(torch.float4_e2m1fn_x2), **ONE)
    assert out[8].item() == 3
    x = torch.rand(8, device="cuda").half()
    y = torch.zeros_like(x)
    natural.wide(cu.reinterpret(y), cu.reinterpret(x), **ONE)
    assert torch.equal(y, x)


def test_lists_work_in_launches_replays_and_updates(natural, ctx):
    out, stream = ctx.zeros(3, "f4"), ctx.stream_create()
    rows = cells(ctx, 1, 2)
    natural.gather(out, [*rows, None], 3, **ONE)
    assert out.to_host().tolist() == [1, 2, -1]
    with stream.capture() as batch:
        natural.gather(out, [*rows, *cells(ctx, 3)], 3, **ONE)
    natural.scatter(rows, 7, 2, **ONE, stream=ctx.stream_create())
    batch.launch()
    assert out.to_host().tolist() == [7, 7, 3]
    batch.update(natural.gather, rows=cells(ctx, 4, 5, 6))
    batch.launch()
    assert out.to_host().tolist() == [4, 5, 6]


def test_a_list_of_tensors_is_captured_by_pytorch(natural, torch):
    out, a, b = (torch.zeros(2, device="cuda") for _ in range(3))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        natural.gather(out, [a, b], 2, **ONE)
    for value in 1, 2:
        natural.scatter([b], value, 1, **ONE)
        graph.replay()
        assert out.tolist() == [0, value]


@pytest.mark.parametrize("concurrent", [False, True])
def test_a_kernel_that_changes_its_table_always_gets_the_list(natural, ctx, concurrent):
    outs, stream = cells(ctx, 0, 0, 0), ctx.stream_create()
    rows = cells(ctx, 1, 2)

    def turn():
        natural.turn(outs[0], rows, **ONE, stream=stream)
        natural.turn_field(natural.Turn(out=outs[1], rows=rows), **ONE, stream=stream)
        natural.turn_inner(outs[2], [None, rows], **ONE, stream=stream)

    with stream.capture(concurrent=concurrent) as batch:
        turn()
    for run in turn, turn, batch.launch, batch.launch:
        run()
        assert [each.to_host()[0] for each in outs] == [1, 1, 1]
    batch.update(natural.turn, rows=cells(ctx, 3, 4, 5))
    for _ in range(2):
        batch.launch()
        assert outs[0].to_host()[0] == 3


def test_a_changed_table_is_restored_in_pytorchs_graph(natural, torch):
    out, a, b = (torch.full((1,), n, device="cuda") for n in (0.0, 1.0, 2.0))
    natural.turn(out, [b, a], **ONE)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        natural.turn(out, [a, b], **ONE)
    for _ in range(2):
        graph.replay()
        assert out.item() == 1


def test_a_launch_with_a_writable_list_can_be_timed(natural, ctx):
    rows = cells(ctx, 1, 2)
    timing = cu.bench(lambda: natural.scatter(rows, 7, 2, **ONE), ctx=ctx, repeats=20)
    assert not timing.includes_host


def test_a_list_of_structs_keeps_and_orders_what_it_points_to(natural, ctx):
    outs = cells(ctx, 0, 0)
    pairs = zip(outs, cells(ctx, 5, 6), strict=True)
    groups = ctx.to_device([natural.Group(out=y, in_=x) for y, x in pairs])
    del pairs
    cells(ctx, -1, -1)
    natural.each(groups, 2, **ONE, stream=ctx.stream_create())
    assert [each.to_host()[0] for each in outs] == [5, 6]


def test_a_conditional_handle_ends_a_loop(load_once, ctx):
    step = load_once(source="""
        __global__ void step(int *n, cudaGraphConditionalHandle loop) {
            cudaGraphSetConditional(loop, ++*n < 5);
        }""").step
    stream, n, graph = ctx.stream_create(), ctx.zeros(1, "i4"), ctx.graph_create()
    loop = graph.conditional_handle_create(
        ctx, 1, cu.ConditionalHandleFlags.ASSIGN_DEFAULT
    )
    kind = cu.GraphConditionalNodeType.WHILE
    node = cu.GraphNodeParams(
        conditional=cu.ConditionalNodeParams(handle=loop, type=kind, size=1, ctx=ctx)
    )
    graph.add_node([], node)
    stream.begin_capture_to_graph(node.conditional.graphs[0], [])
    step(n, loop, **ONE, stream=stream)
    stream.end_capture()
    graph.instantiate().launch(stream=stream)
    stream.synchronize()
    assert n.to_host()[0] == 5
