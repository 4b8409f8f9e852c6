"""The shared cases under Inductor, and what only a GPU or a second process shows."""

import weakref

import pytest
from launch.frameworks.on_cpu import is_collected
from releases import eventually

torch = pytest.importorskip("torch")

from launch.frameworks.torch_cases import *  # noqa: E402, F403
from launch.frameworks.torch_cases import multiplied, ramp, scaled_add  # noqa: E402

pytestmark = pytest.mark.gpu


@pytest.fixture
def backend():
    with torch.device("cuda"):
        yield "inductor"


@pytest.fixture
def replayed(counter):
    return lambda f: torch.compile(f, fullgraph=True, mode="reduce-overhead")


def test_replays_of_a_cuda_graph_never_call_the_launcher(k, replayed, monkeypatch):
    from cu._launch import kernel

    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return scaled_add(k.saxpy, x, x, 2.0)

        @staticmethod
        def backward(ctx, grad):
            return multiplied(k.multiply["float", 3], grad.contiguous())

    f = replayed(lambda x: Triple.apply(x * x).sum())
    for step in range(1, 7):
        if step == 5:
            monkeypatch.delattr(kernel, "choose_stream")
        torch.compiler.cudagraph_mark_step_begin()
        x = (step * ramp()).requires_grad_()
        (loss := f(x)).backward()
        assert (loss.item(), x.grad.tolist()) == (90 * step**2, (6 * x).tolist())


def test_what_a_replay_would_miss_is_run_each_time(k, host, replayed):
    def f(x, a):
        k.add_up(1, grid=1, block=1)
        host.negate(out := torch.empty_like(x), scaled_add(k.saxpy, x, x + 1, a), 4)
        return multiplied(k.multiply, out)

    f = replayed(f)
    before = host.negate(ramp(), ramp(), 1)
    for a in map(float, range(12)):
        assert f(ramp(), a).tolist() == (-2 * (ramp() + a * (ramp() + 1))).tolist()
    k.tell(total := torch.zeros(1), grid=1, block=1)
    assert total.item() == 12
    assert host.negate(ramp(), ramp(), 1) - before == 12 * 4 + 1


def test_a_written_input_may_lose_its_alignment(k, replayed):
    f = replayed(lambda y: k.saxpy(y, y.cos() * 0 + 1, 2.0, 4, threads=4))
    for start in 0, 0, 0, 1, 0:
        f((memory := torch.zeros(8))[start : start + 4])
        assert memory.nonzero().flatten().tolist() == list(range(start, start + 4))


def test_a_replayed_list_keeps_no_tensor(build, replayed):
    add = build(source="__global__ void add(float **p) { *p[0] += *p[1]; }").add

    def f(x):
        add([u := x + 1, x * 2], grid=1, block=1)
        return u + 1

    f = replayed(f)
    for x in range(6):
        assert f(torch.full((1,), float(x))).item() == 3 * x + 2


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
@pytest.mark.parametrize("use", ["product", "argument", "function"])
def test_a_host_functions_float_is_new_at_each_call(k, build, counter, mode, use):
    source = "float next(const float *x) { static int n; return ++n; }"
    following = build(source=source, host="next").next

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return scaled_add(k.saxpy, 0 * x, x, following(x))

        @staticmethod
        def backward(ctx, grad):
            return grad

    uses = {
        "product": lambda x: (x + 0) * following(x),
        "argument": lambda x: scaled_add(k.saxpy, 0 * x, x, following(x)),
        "function": Scale.apply,
    }
    f = torch.compile(lambda x: uses[use](x) + 1, fullgraph=True, mode=mode)
    first = following(ramp()) + 1
    for step in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        x = ramp(requires_grad=use == "function")
        assert f(x).tolist() == ((first + step) * x + 1).tolist()


def test_a_compiled_launch_follows_the_current_stream(k, compiled):
    f = compiled(lambda x: scaled_add(k.saxpy, x + 1, x, 2.0) + 1)
    f(ramp())
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert f(ramp()).tolist() == [5, 8, 11, 14]


EDITED = """
    import torch
    from genlib.kernels import load
    from torch._dynamo.utils import counters

    step = load(source="__global__ void step(%s) { %s }").step

    @torch.compile(fullgraph=True)
    def f(x):
        a, b = x + 1, x + 2
        step(a, b, grid=1, block=1)
        return a + 10 * b

    result = f(torch.zeros(1, device="cuda")).item()
    print(result, counters["inductor"]["fxgraph_cache_hit"])
"""


def test_the_disk_cache_never_runs_an_old_kernel(python, tmp_path):
    """The second version finds the first's graph there, and the third must not."""
    versions = [
        ("float *a, const float *b", "*a = *b + 1;", "23.0 0"),
        ("float *a, const float *b", "*a = *b + 2;", "24.0 1"),
        ("const float *a, float *b", "*b = *a + 4;", "51.0 0"),
    ]
    for parameters, body, expected in versions:
        run = python(EDITED % (parameters, body), TORCHINDUCTOR_CACHE_DIR=str(tmp_path))
        assert run.stdout.strip() == expected, run.stderr


def test_a_reset_ends_the_graphs_that_keep_a_dropped_module(ctx, fresh, replayed):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return scaled_add(k.saxpy, x, x, 2.0)

        @staticmethod
        def backward(ctx, grad):
            return scaled_add(k.saxpy, *[grad.contiguous()] * 2, 2.0)

    k, f = fresh(), replayed(lambda x: Triple.apply(x).sum())
    for _ in range(4):
        f(x := ramp(requires_grad=True)).backward()
        assert x.grad.tolist() == [3] * 4
    code = weakref.ref(k.saxpy._images.loaded_in(ctx).resource)
    k = f = x = None
    torch.compiler.reset()

    def has_gone():
        ctx.synchronize()
        return is_collected(code)

    assert eventually(has_gone, tries=10)
