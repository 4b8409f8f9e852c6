import asyncio
import csv
import json
import time

import numpy as np
import pytest

import cu

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("awaited", ["stream", "event"])
def test_await_neither_blocks_the_loop_nor_spins(ctx, work, side, awaited):
    async def main():
        event = ctx.event_create()
        work.linger(side, 0.5)
        event.record(side)
        waiter = asyncio.ensure_future(side if awaited == "stream" else event)
        await asyncio.sleep(0.01)
        assert not waiter.done()
        wall, processor = time.perf_counter(), time.thread_time()
        await waiter
        assert side.query()
        # The loop's thread alone asks the driver. Spinning would keep it busy throughout.
        assert time.thread_time() - processor < (time.perf_counter() - wall) / 2

    asyncio.run(main())


def test_await_can_be_cancelled(work, side):
    async def main():
        work.linger(side, 0.3)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(side, 0.01)
        assert not side.query()
        await side

    asyncio.run(main())


def test_await_raises_the_gpus_error(python):
    run = python("""
        import asyncio, cu
        from gpu_kernels import Kernels
        async def main(ctx):
            work, stream = Kernels(ctx), ctx.stream_create()
            work.linger(stream)
            work.increase(cu.DevicePtr.from_handle(8), 1, 1, stream)
            try:
                await stream
            except cu.IllegalAddressError:
                print("raised")
        asyncio.run(main(cu.Ctx(0)))
    """)
    assert (run.stdout, run.stderr) == ("raised\n", "")


def test_a_profile_has_a_row_for_each_piece_of_work(ctx, work, side, tmp_path):
    pytest.importorskip("cupti")
    data, start, end = ctx.empty(1000, np.int32), ctx.event_create(), ctx.event_create()
    with cu.profile(tmp_path / "gpu profile.csv") as profile:
        data.zero(stream=side)
        work.increase(data, 1, 1000, side)
        start.record(side)
        work.linger(side, 0.02)
        end.record(side)
        data.to_host()
    with (tmp_path / "gpu profile.csv").open() as file:
        memset, increase, linger, copy = csv.DictReader(file)
    assert (memset["name"], memset["bytes"]) == ("memset", "4000")
    assert (copy["name"], copy["bytes"]) == ("memcpy_dtoh", "4000")
    assert (increase["grid"], increase["block"]) == ("4x1x1", "256x1x1")
    assert (int(increase["stream"]), increase["shared_bytes"]) == (side.get_id(), "0")
    registers = work._increase.get_attribute(cu.FunctionAttribute.NUM_REGS)
    assert registers <= int(increase["registers"]) <= 16
    assert int(linger["duration_ns"]) / 1e6 == pytest.approx(
        start.elapsed_time(end), rel=0.05
    )
    assert str(profile).splitlines()[1].endswith("linger")


def test_a_profile_counts_a_large_copy_once(ctx):
    pytest.importorskip("cupti")
    host = np.arange(5 << 20)
    with cu.profile() as profile:
        ctx.to_device(host)
    assert {row.name for row in profile.activities} == {"memcpy_htod"}
    assert sum(row.bytes for row in profile.activities) == host.nbytes


def test_a_second_profile_is_a_trace_that_sees_graphs(ctx, work, side, tmp_path):
    pytest.importorskip("cupti")
    data = ctx.zeros(8, np.int32)
    with side.capture() as batch:
        work.increase(data, 1, 8)
    work.linger(side, 0.001)
    with cu.profile(tmp_path / "trace.json"):
        batch.launch()
        batch.launch()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [e["name"] for e in events if e["ph"] == "X"] == ["increase"] * 2


def test_the_package_describes_the_installation(python):
    run = python("import runpy; runpy.run_module('cu', run_name='__main__')")
    assert run.returncode == 0
    assert cu.device_get(0).get_name() in run.stdout
