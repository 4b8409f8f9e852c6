"""`cu.bench`, against kernels that watch the GPU's own clock."""

import time

import pytest

import cu

pytestmark = pytest.mark.gpu

CHASE = """
__global__ void chase(unsigned *out, const unsigned *next, int steps) {
    unsigned at = 0;
    for (int i = 0; i < steps; i++) at = __ldcg(next + at) + (i + 1) * 64;
    *out = at;
}
"""


@pytest.mark.parametrize("seconds", [10e-6, 2e-3])
@pytest.mark.parametrize("kind", ["legacy", "blocking", "non-blocking"])
def test_a_kernel_takes_its_own_time_however_slow_the_host(
    ctx, work, side, kind, seconds
):
    stream = {"legacy": None, "blocking": ctx.stream_create(), "non-blocking": side}[
        kind
    ]

    def queue():
        time.sleep(0.003)
        work.linger(stream, seconds)

    timing = cu.bench(queue, ctx=ctx)
    assert not timing.includes_host
    assert timing.median == pytest.approx(seconds, rel=0.02, abs=6e-6)


def test_work_on_two_streams_counts_as_it_overlaps(ctx, work, side):
    other = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)

    def queue():
        work.linger(side, 1e-3)
        work.linger(other, 2e-3)

    timing = cu.bench(queue, setup=lambda: work.linger(side, 5e-3), stream=side)
    assert timing.median == pytest.approx(2e-3, rel=0.05)


def test_work_that_goes_to_another_context_is_refused(ctx, work, side):
    def queue():
        work.linger(side, 20e-6)

    with cu.ctx_create(ctx.device) as other:
        with pytest.raises(ValueError, match="work in the primary context"):
            cu.bench(queue, ctx=other)
        assert cu.bench(queue, ctx=ctx).median == pytest.approx(20e-6, abs=6e-6)


def test_a_cold_cache_makes_dependent_loads_slower(ctx, load_once):
    chase, steps = load_once(source=CHASE).chase, 4000
    out, zeros = ctx.empty(1, "u4"), ctx.zeros(64 * steps, "u4")

    def queue():
        chase(out, zeros, steps, grid=1, block=1)

    warm, cold = (cu.bench(queue, ctx=ctx, cold=cold).median for cold in (False, True))
    assert cold > 1.3 * warm


def test_pytorchs_work_is_timed_on_a_stream_that_cu_has_not_seen(python):
    pytest.importorskip("torch")
    run = python("""
        import torch, cu
        stream, a = torch.cuda.Stream(), torch.ones(4096, 4096, device="cuda")
        def multiply():
            with torch.cuda.stream(stream):
                a @ a
        ours = cu.bench(multiply).median
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        multiply(), start.record(stream), multiply(), end.record(stream), end.synchronize()
        print(ours * 1e3 / start.elapsed_time(end), cu.bench(lambda: a.sum().item()).includes_host)
    """)
    assert run.returncode == 0, run.stderr
    ratio, includes_host = run.stdout.split()
    assert float(ratio) == pytest.approx(1, abs=0.2)
    assert includes_host == "True"
