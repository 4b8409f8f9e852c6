"""The table of a list serves a host function on the CPU and on the GPU."""

import numpy as np
import pytest
from host.conftest import CALLED, ON_THE_STANDIN
from releases import eventually, is_kept

import cu

SOURCE = """
#include "runtime.h"

struct Rows { const float *const *rows; };
using Address = CUdeviceptr;

Address entry(const float *const *rows, int i) { return (Address)rows[i]; }
Address entry_of_field(Rows r, int i) { return (Address)r.rows[i]; }
Address inner_entry(float *const *const *lists, int i) { return (Address)lists[1][i]; }
Address table_of(const float *const *rows) { return (Address)rows; }
Address table_of_field(Rows r) { return (Address)r.rows; }
Address inner_table(float *const *const *lists) { return (Address)lists[1]; }
template <class T> T add_firsts(T **rows) { return *rows[0] += *rows[1]; }

// The CPU drops the first entry. The GPU reads the next, and then drops that.
Address advance(Address *out, float **rows, cudaStream_t stream) {
    rows[0] = rows[1];
    cuMemcpyAsync((Address)out, (Address)rows, 8, stream);
    cuMemcpyAsync((Address)rows, (Address)(rows + 2), 8, stream);
    return (Address)rows;
}
"""
NAMES = """
    entry entry_of_field inner_entry table_of table_of_field inner_table advance
    add_firsts<float> add_firsts<int>
"""


@pytest.fixture
def host(load_once, launching, ctx, driver):
    source = {"source": SOURCE, "include_dirs": CALLED.parent}
    driver.order.clear()
    with ctx.current():
        yield load_once(**source, host=tuple(NAMES.split()), **ON_THE_STANDIN)
    driver.finish()
    assert not list(driver.order.races)


@pytest.fixture
def rows(host, ctx):
    return [ctx.zeros(1, "f4") for _ in range(3)]


def is_pinned(address):
    pointer = cu.DevicePtr.from_handle(address)
    kind = cu.pointer_get_attribute(cu.PointerAttribute.MEMORY_TYPE, pointer)
    return kind == cu.MemoryType.HOST


def test_every_table_is_where_the_cpu_can_read_it(host, ctx, rows):
    # The stand-in's device memory is the CPU's too, so a wrong table would not crash.
    assert is_pinned(host.table_of(rows))
    assert is_pinned(host.table_of(cu.on_host(rows)))
    assert is_pinned(host.table_of_field(host.Rows(rows=rows)))
    assert is_pinned(host.inner_table([rows[:1], rows]))
    assert is_pinned(host.advance(ctx.empty(1, "u8"), rows))


def test_the_cpu_reads_the_addresses(host, rows):
    for i, row in enumerate(rows):
        assert host.entry(rows, i) == row.value
        assert host.entry(cu.on_host(cu.readonly(rows)), i) == row.value
        assert host.entry_of_field(host.Rows(rows=rows), i) == row.value
        assert host.inner_entry([None, rows], i) == row.value
    assert host.entry([None] * 10_000 + rows, 10_002) == rows[2].value


def test_a_list_can_have_host_arrays(host, rows):
    a, b = np.int32([1]), np.int32([2])
    assert host.add_firsts(cu.on_host([a, b])) == 3
    assert host.add_firsts([cu.on_host(a), cu.on_host(b)]) == a[0] == 5
    assert host.entry(cu.on_host([np.float32([1]), rows[1]]), 1) == rows[1].value
    with pytest.raises(TypeError, match=r"`rows\[0\]` must be device memory"):
        host.entry([np.float32([1])], 0)
    with pytest.raises(
        TypeError, match=r"`rows\[0\]` is .*, but got an array of int32"
    ):
        host.entry(cu.on_host([a]), 0)


def test_queued_calls_and_replays_each_begin_with_the_list(host, ctx, rows, driver):
    outs, stream = ctx.zeros(4, "u8"), ctx.stream_create()
    with stream.capture() as batch:
        host.advance(outs[3:], rows)
    with driver.held():
        for n in range(3):
            host.advance(outs[n:], rows, stream=stream)
            ctx.trim() if n == 1 else batch.launch()
        assert outs.to_host().tolist() == [rows[1].value] * 4


def test_a_table_is_kept_for_its_graph_and_no_longer(host, ctx, rows, driver):
    ctx.trim()
    with ctx.stream_create().capture() as batch:
        table = host.advance(ctx.empty(1, "u8"), rows)
    ctx.trim()
    assert driver.is_live(table)
    batch.close()
    ctx.trim()
    assert eventually(lambda: not is_kept(driver, table))
