"""Launchers inside `torch.compile`, wherever the fixtures `build`, `host` and `backend` say."""

import functools
import logging
import weakref

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from launch.frameworks.on_cpu import SOURCES, is_collected, tuned_triple
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import cu
from genlib.kernels import tune


@pytest.fixture
def k(build):
    with cu.Ctx(0).current():
        yield build(*SOURCES)


@pytest.fixture
def counter(backend):
    torch.compiler.reset()
    return CompileCounterWithBackend(backend)


@pytest.fixture
def compiled(counter):
    return functools.partial(torch.compile, backend=counter, fullgraph=True)


def ramp(n=4, **options):
    return torch.arange(1.0, n + 1, **options)


def scaled_add(saxpy, y, x, a):
    out = y.clone()
    saxpy(out, x, a, x.numel(), threads=x.numel())
    return out


def multiplied(launcher, x):
    out = torch.empty_like(x)
    launcher(out, x, len(x), threads=len(x))
    return out


def test_a_launch_is_ordered_among_other_operators(k, compiled):
    def f(x):
        y = x + 1
        before = y * 10
        k.saxpy(y, x=x * 2, a=3, n=4, grid=(1, 1), block=[4])
        return before, y + 1

    assert_close(compiled(f)(ramp()), (10 * ramp() + 10, 7 * ramp() + 2))


def test_inputs_views_and_parameters_are_written_in_place(k, compiled):
    def f(y, weight, x):
        k.saxpy(y[2:], y[:2], 10.0, 2, threads=2)
        k.saxpy(weight, x, -1.0, 4, threads=4)

    y, weight = ramp(), torch.nn.Parameter(3 * ramp())
    compiled(f)(y, weight, ramp())
    assert y.tolist() == [1, 2, 13, 24]
    assert weight.tolist() == [2, 4, 6, 8]
    assert weight._version > 0


def test_one_graph_serves_all_sizes_and_factors(k, compiled, counter):
    f = compiled(functools.partial(scaled_add, k.saxpy), dynamic=True)
    for n in range(3, 15):
        assert_close(f(ramp(n), ramp(n), n / 2), (1 + n / 2) * ramp(n))
    assert counter.frame_count <= 2


def test_a_tensor_arrives_in_the_layout_that_it_has_in_eager_code(k, compiled):
    def f(x):
        y = (x.T + 1).contiguous()
        k.reverse(out := torch.empty(x.numel()), y, x.numel(), threads=x.numel())
        return out, y.T * 2

    x = ramp(6).reshape(2, 3)
    assert_close(compiled(f, dynamic=True)(x), f(x))


def test_another_launcher_in_the_same_place_is_noticed(k, compiled):
    f = compiled(multiplied)
    for factor in 3, 4, 3:
        assert_close(f(k.multiply[np.float32, factor], ramp()), factor * ramp())
    assert_close(f(k.multiply, ramp()), 2 * ramp())


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_autograd_function_launches_both_ways(k, compiled, dynamic):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            k.add_up(1, threads=1, block=1)
            return scaled_add(k.saxpy, x, x, 2.0)

        @staticmethod
        def backward(ctx, grad):
            k.add_up(10, threads=1, block=1)
            return multiplied(k.multiply[torch.float32, 3], grad.contiguous())

    x, total = ramp(requires_grad=True), torch.zeros(1)
    loss = compiled(lambda x: Triple.apply(x * x).sum(), dynamic=dynamic)(x)
    k.tell(total, grid=1, block=1)
    assert (loss.item(), total.item()) == (90, 1)
    loss.backward()
    k.tell(total, grid=1, block=1)
    assert (x.grad.tolist(), total.item()) == ([6, 12, 18, 24], 10)


def test_kernels_that_share_a_variable_all_run_in_order(k, compiled):
    def f(x):
        first, unused, second = (torch.empty_like(x) for _ in range(3))
        k.add_up(1, grid=1, block=1)
        k.add_up(1, grid=1, block=1)
        k.tell(first, grid=1, block=1)
        k.add_up(10, grid=1, block=1)
        k.tell(unused, grid=1, block=1)
        k.add_up(100, grid=1, block=1)
        k.tell(second, grid=1, block=1)
        return second.item(), first.item()

    assert compiled(f)(ramp(1)) == (100, 2)


def test_a_template_follows_the_dtype(k, compiled):
    f = compiled(lambda x: multiplied(k.multiply, x))
    for x in ramp(), ramp().int():
        assert_close(f(x), 2 * x)


def test_a_tuned_launcher_shapes_each_launch(k, compiled, counter):
    tuned = tuned_triple(k)

    def f(x):
        tuned(out := torch.empty_like(x), x, len(x))
        return out

    f = compiled(f, dynamic=True)
    for n in 5, 6, 9:
        assert_close(f(ramp(n)), 3 * ramp(n))
    assert counter.frame_count == 1


@pytest.mark.parametrize("kind", ["tensor", "view", "list", "wrapped", "inference"])
def test_tuning_leaves_a_saved_tensor_fit_for_backward(k, backend, kind):
    x = ramp(requires_grad=True)
    saved = x.exp()
    with torch.inference_mode(kind == "inference"):
        y = torch.ones(4) if kind == "inference" else saved.detach()
        if kind == "wrapped":
            _known_to_cuda = y.is_cuda or cu.mem_host_register(y.numpy())
            y = cu.Buffer.from_pointer(y, 4, np.float32)
        kernel, arguments = k.saxpy, (y[:4] if kind == "view" else y, ramp(), 2.0, 4)
        if kind == "list":
            kernel, arguments = k.spread, ([y], [ramp()], 1)
        tune(kernel, arguments, grid=1, block=[32, 64], again=True)
    saved.sum().backward()
    assert_close(x.grad, ramp().exp())


def test_a_template_is_named_inside_the_function(k, compiled):
    def f(x, factor):
        x = multiplied(k.multiply[x.dtype, factor], x)
        return multiplied(k.multiply[np.float32, 5], multiplied(k.multiply["float"], x))

    f = compiled(f)
    for factor in 3, 4:
        assert_close(f(ramp(), factor), 10 * factor * ramp())


@pytest.mark.parametrize("dynamic", [False, True])
def test_values_of_all_kinds_arrive(k, compiled, dynamic):
    def f(x, seed, flag):
        out, low, high = torch.empty(4), torch.empty_like(x), torch.empty_like(x)
        vector = (0.5, len(x), np.float32(2))
        k.spell(out, k.Sign.MINUS, vector, seed, flag, grid=1, block=np.int32(1))
        k.split(low, x, high, len(x), threads=len(x))
        return torch.cat([out, low, high])

    f = compiled(f, dynamic=dynamic)
    assert f(ramp(3), 1 << 60, True).tolist() == [-1, 5.5, 1, 1, 1, 2, 2, 2, 2, 3]
    assert f(ramp(3), 2**64 - 1, False)[:4].tolist() == [-1, 5.5, 15, 0]


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.integers(0, 5)] * 2), min_size=1, max_size=6))
def test_a_random_program_equals_its_eager_run(k, compiled, steps):
    def program(x, y):
        z = x + y
        views, snapshots = [x[:2], x[2:], y[:2], y[2:], z[:2], z[2:]], []
        for to, source in steps:
            k.saxpy(views[to], views[source], 2.0, 2, threads=2)
            snapshots.append(x + y * z)
        return snapshots, x, y

    torch.compiler.reset()
    assert_close(compiled(program)(ramp(), -ramp()), program(ramp(), -ramp()))


def test_a_struct_from_outside_is_read_at_each_call(k, compiled):
    affine = k.Affine(scale=2, shift=1)
    f, y = compiled(lambda y: k.transform(y, affine, 4, threads=4)), ramp()
    f(y)
    affine.shift = 100
    f(y)
    assert_close(y, 4 * ramp() + 102)


def test_a_struct_made_inside_takes_tensors_and_sizes(k, compiled):
    def f(x):
        out = torch.empty_like(x)
        k.copy(k.Slices(to=out, from_=x * 2, n=len(x)), threads=len(x))
        k.transform(out, k.Affine(scale=len(x)), len(x), threads=len(x))
        k.transform(out, k.Affine(shift=1), len(x), threads=len(x))
        return out

    f = compiled(f, dynamic=True)
    for n in 3, 5:
        assert_close(f(ramp(n)), 2 * n * ramp(n) + 1)


def test_a_struct_made_inside_is_whole_outside(k, compiled):
    def f(x):
        slices = k.Slices(to=torch.zeros_like(x), from_=x * 2, n=1)
        slices.n += 2
        k.copy(slices, threads=4)
        return slices, k.Affine(scale=3)

    slices, affine = compiled(f, fullgraph=False)(ramp())
    assert slices.to.tolist() == [2, 4, 6, 0]
    assert affine == k.Affine(scale=3)
    assert not hasattr(affine, "size")


def test_marks_and_strides_are_kept(k, compiled):
    def f(x, marked):
        a, b, c = (torch.empty(2) for _ in range(3))
        k.gather(a, cu.strided((x + 1)[::2]), 2, 2, threads=2)
        k.reverse(cu.unordered(b), marked, 2, threads=2)
        k.gather(c, cu.reinterpret(x.view(torch.int32)), 1, 2, threads=2)
        return torch.cat([a, b, c])

    x = ramp()
    assert compiled(f, dynamic=True)(x, cu.readonly(x)).tolist() == [2, 4, 2, 1, 1, 2]
    assert x._version == 0


def test_spans_and_lists_tell_what_is_written(k, compiled):
    def f(x):
        column, a, b = torch.empty(3), torch.empty(1), torch.empty(1)
        k.first_column(column, (x + 1).reshape(2, 3).T, threads=3)
        k.spread([a, b], [x[4:], x[1:]], 2, threads=2)
        return torch.cat([column, a, b])

    x = ramp(6)
    assert compiled(f)(x).tolist() == [2, 3, 4, 5, 2]
    assert x._version == 0


def test_attributes_are_passed_on(k, compiled):
    def f(y):
        urgent = cu.LaunchAttribute(priority=-1)
        k.saxpy(y, y, 1.0, 4, threads=4, attributes=[urgent])

    compiled(f)(y := ramp())
    assert_close(y, 2 * ramp())


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_host_function_runs_each_time_and_returns_its_number(host, compiled, dynamic):
    class Negate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            host.negate(out := torch.empty_like(x), x, len(x))
            return out

        @staticmethod
        def backward(ctx, grad):
            host.negate(out := torch.empty_like(grad), grad.contiguous(), len(grad))
            return out

    def f(x):
        before = host.negate(torch.empty(1), torch.ones(1), 1)
        y = Negate.apply(x * x)
        after = host.negate(torch.empty(1), torch.ones(1), 1)
        return y * (after - before)

    f, x = compiled(f, dynamic=dynamic), ramp(requires_grad=True)
    for _ in range(2):
        (y := f(x)).sum().backward()
    assert_close((y, x.grad), (-5 * x * x, -20 * x))


def test_other_results_of_a_host_function_arrive(host, k, compiled):
    def f(x, n):
        host.increment(n)
        return x * host.twice(3)[1]

    n = np.array(1, np.int32)
    assert_close(compiled(f, fullgraph=False)(ramp(), n), 3 * ramp())
    assert n == 2
    assert_close(compiled(lambda x: x * host.half(3))(ramp()), 1.5 * ramp())


def test_a_module_can_hold_a_launcher_and_be_checkpointed(k, compiled):
    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.launch = functools.partial(k.saxpy, threads=4)

        def forward(self, x):
            self.launch(gain := torch.ones_like(x), x.detach(), 1.0, 4)
            return gain * x

    layer, x = Layer(), ramp(requires_grad=True)
    f = compiled(lambda x: checkpoint(layer, x, use_reentrant=False).sum())
    f(x).backward()
    assert_close(x.grad, 1 + x)
    with torch.inference_mode():
        assert f(ramp()) == 40


def test_a_users_wrapper_is_not_skipped(k, compiled):
    @functools.wraps(k.saxpy)
    def tenfold(y, x, a, n, threads):
        k.saxpy(y, x, 10 * a, n, threads=threads)

    assert_close(compiled(scaled_add)(tenfold, ramp(), ramp(), 1.0), 11 * ramp())


def test_a_wrong_argument_gets_the_launchers_own_error(k, compiled):
    with pytest.raises(TypeError, match=r"saxpy\(\): `x` is `const float \*`.*float64"):
        compiled(scaled_add)(k.saxpy, ramp(), ramp().double(), 1.0)
    with pytest.raises(TypeError, match=r"multiply\(.*fits no kernel"):
        compiled(lambda x: k.multiply(x + 1), fullgraph=False)(ramp())


def test_a_buffer_breaks_the_graph_once(k, compiled, counter):
    buffer = cu.Ctx(0).to_device(np.ones(4, np.float32))

    def f(x):
        y = x + 1
        k.saxpy(y, buffer, 2.0, 4, threads=4)
        return y * 2

    assert_close(compiled(f, fullgraph=False)(ramp()), 2 * ramp() + 6)
    assert counter.frame_count == 2
    torch.compiler.reset()
    with pytest.raises(Exception, match="type Buffer cannot be traced"):
        compiled(f)(ramp())


def test_dynamo_stays_out_of_a_call_that_it_has_not_seen_coming(k, compiled, caplog):
    def f(xs):
        for x in xs:
            # In a loop, this makes Dynamo give up on the whole function.
            torch._dynamo.graph_break()
            k.reverse(x[:1], x[-1:], 1, threads=1)
            k.multiply(x, x, len(x), threads=len(x))

    xs = [ramp(n) for n in range(2, 20)]
    logging.getLogger("torch._dynamo").addHandler(caplog.handler)
    compiled(f, fullgraph=False)(xs)
    logging.getLogger("torch._dynamo").removeHandler(caplog.handler)
    assert [x[0].item() for x in xs] == [2 * len(x) for x in xs]
    assert not [each for each in caplog.records if each.levelno >= logging.WARNING]


def test_the_operators_pass_opcheck(k, counter):
    calls = []

    def note_calls(graph, inputs):
        class Recorder(torch.fx.Interpreter):
            def call_function(self, target, arguments, keywords):
                if getattr(target, "namespace", None) == "cu":
                    calls.append((target, arguments))
                return super().call_function(target, arguments, keywords)

        return Recorder(graph).run

    def f(x, weight):
        low, high = torch.zeros_like(x), torch.zeros_like(x)
        k.saxpy(low, weight, np.float32(2), 4, threads=4)
        k.split(low, x, high, 4, 2, threads=4)
        k.multiply(low, x, 4, threads=4)
        k.copy(k.Slices(to=low, from_=x, n=4), threads=4)
        k.spread([low], [x], 1, threads=1)
        k.add_up(0, grid=1, block=1)

    torch.compile(f, backend=note_calls, fullgraph=True)(
        ramp(), ramp(requires_grad=True)
    )
    assert len(calls) == 8
    for operator, arguments in calls:
        torch.library.opcheck(operator, arguments)


def assert_as_eager(compiled, f, *makers, **options):
    """Each maker gives a tensor, and then the arguments, which are views of it."""
    for make in makers:
        (expected, *arguments), (memory, *others) = make(), make()
        assert_close(compiled(f, **options)(*others), f(*arguments))
        assert_close(memory, expected)


def parts(*indices, shape=(16,)):
    def make():
        memory = ramp(16).view(shape)
        return memory, *(memory[index] for index in indices)

    return make


def double(k, x):
    k.transform(x, k.Affine(scale=2), x.numel(), threads=x.numel())


@pytest.mark.parametrize("starts", [(4, 0, 5), (0, 3)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_view_is_found_wherever_its_input_begins(k, compiled, starts, dynamic):
    def f(x):
        double(k, x[1:3])
        double(k, x.view(2, -1)[1])
        double(k, x[len(x) // 2 + 1 :])
        double(k, copy := x.clone())
        return copy

    makers = [parts(slice(start, start + 6)) for start in starts]
    assert_as_eager(compiled, f, *makers, dynamic=dynamic)


@pytest.mark.parametrize("columns", [slice(None), slice(1, 3)])
def test_an_inputs_old_value_outlasts_a_write(k, compiled, columns):
    def f(x):
        old = x.clone()
        double(k, x[1])
        k.saxpy(x[0], old[1], 1.0, 2, threads=2)
        k.saxpy(x[2], x.detach()[2], 1.0, 2, threads=2)

    assert_as_eager(compiled, f, parts((slice(1, 4), columns), shape=(4, 4)))


def test_a_view_of_another_dtype_is_written(k, compiled):
    def f(x):
        z, raw = torch.complex(x, -x), x.clone().view(torch.uint8)
        double(k, torch.view_as_real(z)[1:])
        k.gather(cu.reinterpret(z), cu.reinterpret(z * 3), 1, 1, threads=1)
        double(k, raw[4:].view(torch.float32)[1:])
        return z, raw

    assert_as_eager(compiled, f, parts(slice(4)))


@pytest.mark.parametrize("dynamic", [False, True])
def test_strides_outlast_an_operation_in_place(k, compiled, dynamic):
    def f(x):
        x.add_(1)
        k.gather(out := torch.empty(4), cu.strided(x), x.stride(0), 4, threads=4)
        # The first element is doubled, and the gap after it is left as it is.
        k.saxpy(cu.strided(x), cu.strided(x), 1.0, 1, threads=1)
        k.gather(cu.strided(x[2:]), cu.strided(x[:2]), 1, 1, threads=1)
        return out

    assert_as_eager(compiled, f, parts((slice(None), 1), shape=(4, 4)), dynamic=dynamic)


@pytest.mark.parametrize("alias", [lambda t: t, torch.detach])
def test_what_is_read_and_written_has_one_address(k, compiled, alias):
    def f(x):
        t = x + 1
        k.spread([t[1:]], [alias(t)], 1, threads=1)
        # The stand-in's second step reads what its first has written.
        k.reverse(alias(t)[2:], cu.readonly(t[2:]), 2, threads=1, block=1)
        return t

    assert_as_eager(compiled, f, parts(slice(4)))


def test_aliases_that_cannot_be_kept_are_refused(k, compiled):
    def detached(x):
        k.saxpy(x[1:].detach(), x[:3].detach(), 1.0, 1, threads=1)

    def made_dense(x):
        k.saxpy(cu.strided(x.add_(1)[1:]), cu.strided(x), 1.0, 1, threads=1)

    with pytest.raises(Exception, match="`y` and `x` overlap"):
        compiled(detached)(ramp())
    with pytest.raises(ValueError, match="`y` shares memory with `x`"):
        compiled(made_dense)(ramp(8)[::2])


@pytest.mark.filterwarnings("ignore:Error detected in")
def test_overwriting_what_backward_needs_is_refused(k, compiled):
    def f(x):
        y = x * 2
        z = y * y
        double(k, y[1:])
        return z.sum()

    for run in f, compiled(f):
        with pytest.raises(Exception, match="modified by an inplace operation"):
            run(ramp(requires_grad=True)).backward()


def test_a_struct_made_inside_can_be_assigned_to(k, compiled):
    def f(x):
        first, second = torch.zeros(4), torch.zeros(4)
        slices, affine = k.Slices(from_=x, n=4), k.Affine()
        slices.to = first
        k.copy(slices, threads=4)
        slices.to, slices.n, affine.scale = second, 2, 5
        k.copy(slices, threads=4)
        k.transform(x, affine, 4, threads=4)
        return first, second

    assert_as_eager(compiled, f, parts(slice(4)))


def test_a_struct_copies_what_it_is_given(k, compiled):
    def f(x, outside):
        inside, pointers = k.Affine(scale=2), [x[:1], x[1:]]
        pair = k.Pair(ys=pointers, fs=[inside, outside])
        pointers[1], inside.scale = x[2:], 100
        k.transform_pair(pair, grid=1, block=1)
        return pair

    outside = k.Affine(scale=3)
    pair = compiled(f)(x := ramp(), outside)
    outside.scale = 100
    assert (x.tolist(), [each.scale for each in pair.fs]) == ([2, 6, 3, 4], [2, 3])


def test_other_uses_of_a_field_break_the_graph(k, compiled):
    def assign(x, affine):
        affine.scale = affine.scale + 1
        k.transform(x, affine, 4, threads=4)

    x, affine = ramp(), k.Affine()
    for _ in range(2):
        compiled(assign, fullgraph=False)(x, affine)
    assert (x.tolist(), affine.scale) == ([6, 12, 18, 24], 3)
    torch.compiler.reset()
    with pytest.raises(Exception, match="made outside the compiled function"):
        compiled(lambda x: setattr(affine, "scale", 1))(x)
    with pytest.raises(Exception, match="a struct's field is read"):
        compiled(lambda x: k.Slices(to=x).to)(x)


def test_a_number_is_read_as_the_struct_holds_it(k, compiled):
    f = compiled(lambda x, a: x * k.Affine(shift=0.1).shift + a.scale)
    x, affine = ramp(1).double(), k.Affine()
    for affine.scale in 2, 3:
        assert f(x, affine).item() == float(np.float32(0.1)) + affine.scale


def test_inputs_may_overlap_otherwise_at_each_call(k, compiled, counter):
    def f(y, x):
        double(k, y)
        return y + x

    starts = (0, 4), (8, 4), (0, 2), (1, 2), (4, 0)
    makers = [parts(slice(y, y + 4), slice(x, x + 4)) for y, x in starts]
    assert_as_eager(compiled, f, *makers)
    assert counter.frame_count == 3


def test_a_graph_from_the_disk_cache_was_made_for_the_same_overlap(k, backend):
    def f(y, x):
        before = 10 * x
        double(k, y)
        return before + y + x

    for y, x in (0, 4), (0, 2), (1, 2), (0, 2):
        torch.compiler.reset()
        assert_as_eager(torch.compile, f, parts(slice(y, y + 4), slice(x, x + 4)))


def test_the_sign_of_a_zero_arrives(k, compiled):
    def f(y, a):
        k.saxpy(y, torch.ones(1), a * 2, 1, threads=1)

    for zero in 0.0, -0.0, 0.0:
        compiled(f, dynamic=False)(y := -torch.zeros(1), zero)
        assert y.signbit().item() == np.signbit(zero)


class Doubling(torch.nn.Module):
    def __init__(self, k):
        super().__init__()
        self.multiply = k.multiply

    def forward(self, x):
        return multiplied(self.multiply, x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (torch.jit.trace, "`torch.jit.trace` would not record"),
        (lambda f, x: make_fx(f)(x), "`make_fx` would not record"),
        (lambda f, x: torch.export.export(f, (x,), strict=False), "strict=True"),
        (lambda f, x: torch.vmap(f)(x.view(2, 2)), "needs a `vmap` rule"),
    ],
)
def test_what_would_miss_a_launch_is_refused(k, backend, trace, message):
    with pytest.raises(TypeError, match=message):
        trace(Doubling(k), ramp())


def test_vmap_breaks_the_graph(k, compiled):
    with pytest.raises(Exception, match="a tensor under `vmap` cannot be traced"):
        compiled(torch.vmap(Doubling(k)))(ramp().view(2, 2))


@pytest.mark.filterwarnings("ignore")
def test_the_ways_round_those_refusals_work(k, counter):
    layer = Doubling(k)

    class Function(torch.autograd.Function):
        forward = staticmethod(lambda x: layer(x))
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        vmap = staticmethod(
            lambda info, dims, x: (layer(x.flatten()).view_as(x), dims[0])
        )

    operator = torch.library.custom_op(
        "tests::double", layer.forward, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    for traced in (
        torch.export.export(layer, (ramp(),), strict=True).module(),
        torch.jit.trace(lambda x: Function.apply(x), ramp()),
        torch.jit.trace(lambda x: operator(x), ramp()),
        make_fx(lambda x: operator(x))(ramp()),
        torch.vmap(Function.apply),
    ):
        assert_close(traced(-ramp()), -2 * ramp())
    with FlopCounterMode(display=False):
        assert_close(layer(ramp()), 2 * ramp())


def test_a_traced_module_goes_when_another_takes_its_place(fresh, compiled):
    @compiled
    def f(k, x):
        y = scaled_add(k.saxpy, x, multiplied(k.multiply["float", 3], x), 1.0)
        k.transform(y, k.Affine(scale=2, shift=1), 4, threads=4)
        return multiplied(k.multiply, y)

    reference = weakref.ref(k := fresh())
    assert_close(f(k, ramp()), 16 * ramp() + 2)
    assert_close(f(k := fresh(), ramp()), 16 * ramp() + 2)
    assert is_collected(reference)


def test_a_pending_backward_pass_keeps_its_launchers(fresh, compiled):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 3 * x

        @staticmethod
        def backward(ctx, grad):
            return multiplied(k.multiply["float", 3], grad.contiguous())

    f, x = compiled(lambda x: Triple.apply(x).sum()), ramp(requires_grad=True)
    reference = weakref.ref(k := fresh())
    loss, k = f(x), None
    assert not is_collected(reference)
    loss.backward()
    assert x.grad.tolist() == [3] * 4
    del loss
    assert is_collected(reference)


@pytest.mark.filterwarnings("ignore")
def test_an_exported_program_says_that_its_launcher_has_gone(fresh, counter):
    reference = weakref.ref(k := fresh())
    program = torch.export.export(Doubling(k), (ramp(),), strict=True).module()
    assert_close(program(ramp()), 2 * ramp())
    del k
    assert is_collected(reference)
    # An error inside an exported program leaves gradients off.
    with torch.enable_grad(), pytest.raises(ReferenceError, match="has been collected"):
        program(ramp())
