"""`tune` on the stand-in, whose kernels are Python functions that take a known time."""

import ctypes
import itertools
import re
import struct

import numpy as np
import pytest
from cuda.bindings import driver as cuda
from profiling.test_bench import Clock

import cu
from cu._core.interop.dtypes import dtype_name
from cu._launch.outputs import Outputs
from genlib.kernels import tune
from genlib.kernels.compilers.symbols import demangle
from genlib.kernels.tuning.comparison import Expected
from genlib.support.diagnostics import Failure

SOURCE = """
#ifndef STEP
#define STEP 1
#endif
#define FIXED 2
template <class T, int TILE> __global__ void add(T *y, const T *x, int *scratch, int n) {
    static_assert(TILE != 3, "odd tile");
    y[0] += x[STEP * FIXED * TILE];
}
__global__ void plain(float *y, const float *x, int *scratch, int n) { y[0] += x[STEP]; }
"""
N = 8


class Bodies(dict):
    """Each adds x to y. A tile of 8 is fastest but wrong, and 4 comes next."""

    def __init__(self, known, clock):
        super().__init__(known)
        self.clock, self.inputs, self.error = clock, [], 1.0

    def get(self, symbol):
        name = demangle(symbol)
        if symbol in self:
            return self[symbol]
        tile = int(found[1]) if (found := re.search(r"(\d+)(?:, float)?>", name)) else 1
        return lambda *arguments: self.run(tile, *arguments)

    def run(self, tile, *arguments):
        y, x, scratch = (
            np.frombuffer(
                (ctypes.c_char * (4 * N)).from_address(*struct.unpack("Q", each)), "f4"
            )
            for each in arguments[:3]
        )
        self.inputs.append(y[0].item())
        y += x + (self.error if tile == 8 else 0)
        scratch[0] = tile
        self.clock.now += 80_000 // tile


@pytest.fixture
def bodies(launching, driver, monkeypatch, tmp_path_factory):
    made = Bodies({}, Clock(driver, monkeypatch))
    made.update(driver.kernels)
    monkeypatch.setattr(driver, "kernels", made)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(
        "genlib.kernels.tuning.trials._CLOSE_LOOK", {"seconds": 0, "warmup": 0}
    )
    with driver.held():
        yield made


@pytest.fixture
def module(load_once):
    return load_once(source=SOURCE, archs="compute_80")


@pytest.fixture
def arguments(bodies, ctx):
    y, x = (ctx.to_device(np.full(N, value, "f4")) for value in (5, 1))
    return y, x, ctx.zeros(N, "i4"), N


def test_the_fastest_that_is_right_is_chosen(module, arguments, bodies, driver):
    tuned = tune(
        module.add,
        arguments,
        template={"TILE": [2, 3, 4, 8, 16]},
        block=[32, 2048],
        grid=lambda n, TILE, block: n * block // TILE,
        restrict=lambda n, TILE: n % TILE == 0 or TILE == 3,
        compare="y",
    )
    assert tuned.best == {"TILE": 4, "block": 32}
    statuses = {tuple(t.configuration.values()): t.status for t in tuned.results}
    assert statuses == {
        **dict.fromkeys([(2, 32), (4, 32)], "ok"),
        **dict.fromkeys(itertools.product([2, 4, 8], [2048]), "does not fit"),
        **dict.fromkeys([(3, 32), (3, 2048)], "does not compile"),
        (8, 32): "differs",
    }
    assert tuned.results[1].seconds - tuned.results[0].seconds == pytest.approx(20e-6)
    table = str(tuned.results)
    assert re.match(r"TILE +block +µs\n +4 +32 +2\d\.\d ± 0.0\n", table)
    for reason in "odd tile", "2048 threads", "`y` has 7.0 for 6.0 at element 0":
        assert reason in table
    # Every trial began with the caller's values, and they are back.
    assert set(bodies.inputs) == {5}
    y, x, scratch, _ = arguments
    assert (y.to_host()[0], scratch.to_host()[0]) == (5, 0)

    tuned(y, x, scratch, n=16)
    assert driver.launches[-1][1:3] == ((128, 1, 1), (32, 1, 1))
    assert y.to_host()[0] == 6
    with pytest.raises(ValueError, match="does not admit TILE=4, block=32"):
        tuned(y, x, scratch, 6)
    with pytest.raises(TypeError, match="`n` must be given"):
        tuned(y, x, scratch)


@pytest.mark.parametrize(
    ("error", "settings", "best"),
    [
        (1e-5, {"compare": ["y"]}, 8),
        (1e-5, {"compare": ["y"], "rtol": 0, "atol": 0}, 4),
        (1, {"compare": ["y"], "atol": 1}, 8),
        (np.nan, {"compare": ["y"], "atol": 1}, 4),
        (0, {}, 4),
    ],
)
def test_results_are_compared_within_tolerances(
    module, arguments, bodies, error, settings, best
):
    bodies.error = error
    tuned = tune(
        module.add, arguments, template={"TILE": [4, 8]}, threads=1, **settings
    )
    assert tuned.best == {"TILE": best}


def test_the_choice_is_stored_by_its_key(module, arguments, bodies):
    def measures(n=N, **settings):
        bodies.inputs.clear()
        given = (*arguments[:3], n)
        tuned = tune(
            module.add,
            given,
            template={"TILE": [2, 4]},
            threads=1,
            compare="y",
            **settings,
        )
        assert (tuned.best, len(tuned.results)) == ({"TILE": 4}, 2)
        return bool(bodies.inputs)

    assert [measures(), measures(), measures(4), measures(again=True)] == [1, 0, 1, 1]
    assert [measures(key="a"), measures(4, key="a"), measures(key="b")] == [1, 0, 1]


def test_each_instance_has_its_own_stored_choice(load_once, arguments):
    text = "template <int N, class T> __global__ void k(T *y, T *x, int *s, int n) {}"
    family = load_once(source=text, archs="compute_80").k
    times = [
        tune(family[n], arguments, threads=1, compare="y").results[0].seconds
        for n in (2, 4)
    ]
    assert times[0] - times[1] == pytest.approx(20e-6)


def test_a_mended_function_is_tuned_anew(module, arguments):
    def best(block):
        settings = {"template": {"TILE": [2, 4]}, "compare": "y", "key": 1}
        return tune(module.add, arguments, block=block, grid=1, **settings).best["TILE"]

    assert [best(lambda TILE: 512 * TILE), best(lambda TILE: 32 * TILE)] == [2, 4]


def test_a_mask_does_not_widen_the_tolerance():
    values = np.float32([-1e30] * 9 + [1, 2])
    expected = Expected("y", values.copy().view("u1"), "float32", None)
    values[-1] = 3
    assert "has 3.0 for 2.0" in expected.difference(values.view("u1"), None, None)


def test_macros_are_tuned(module, arguments):
    tuned = tune(
        module.plain, arguments, defines={"STEP": [7, "oops"]}, threads=lambda n: n
    )
    assert [each.status for each in tuned.results] == ["ok", "does not compile"]
    assert "STEP=7" in tuned.launcher.__qualname__


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        (
            {"template": {"TIEL": [1]}},
            TypeError,
            "no template parameter `TIEL`; .* shows T, TILE",
        ),
        ({"template": {"T": ["float"]}}, TypeError, "needs values for `TILE` too"),
        ({"template": {"TILE": []}}, ValueError, "`TILE` has no values"),
        ({"template": {"TILE": [3]}}, Failure, "(?s)no configuration works.*odd tile"),
        (
            {"defines": {"STPE": [1]}},
            ValueError,
            "`STPE`, which the source does not use",
        ),
        ({"defines": {"FIXED": [1]}}, ValueError, "#ifndef FIXED"),
        ({"restrict": lambda m: m}, TypeError, "takes `m`, which is none of y, x"),
        ({"restrict": lambda: False}, ValueError, "admits none"),
        ({"compare": ["x"]}, ValueError, "the kernel writes y, scratch"),
        ({"key": object()}, TypeError, "must print the same"),
        ({"grid": 1}, TypeError, "give `grid` and `block`"),
    ],
)
def test_mistakes_are_named(module, arguments, settings, error, message):
    with pytest.raises(error, match=message):
        tune(
            module.add,
            arguments,
            **{"template": {"TILE": [2]}, "threads": 1, **settings},
        )


def test_records_are_compared_by_field_and_not_by_padding():
    record = np.dtype([("i", "i1"), ("v", "f4", 2)], align=True)
    expected = Expected("p", np.ones(3, record).view("u1"), dtype_name(record), None)
    found = np.full(3 * record.itemsize, 0xFF, "u1").view(record)
    found["i"], found["v"] = 1, 1 + 1e-6
    assert expected.difference(found.view("u1"), None, None) is None
    found["i"][2] = 2
    assert (
        expected.difference(found.view("u1"), None, None)
        == "`p.i` has 2 for 1 at element 2"
    )


def test_floats_that_numpy_lacks_are_compared_as_numbers():
    def bfloat16(*values):
        return np.float32(values).view("u2")[1::2].copy().view("u1")

    expected = Expected(
        "y", bfloat16(0, 1), "bfloat16", Outputs.narrow_values("bfloat16")
    )
    assert expected.difference(bfloat16(-0.0, 1.01), None, None) is None
    assert (
        expected.difference(bfloat16(0, 2), None, None)
        == "`y` has 2.0 for 1.0 at element 1"
    )


def test_memory_of_unknown_size_is_refused(module, arguments):
    bare = cu.DevicePtr.from_handle(arguments[0].value)
    with pytest.raises(ValueError, match="`y` is written, but its size is unknown"):
        tune(module.plain, (bare, *arguments[1:]), threads=1)


INDIRECT = """
struct Job { int n; float *out; };
struct Node { Node *next; float *out; };
__device__ unsigned long kept;
__device__ float *pointer;
__device__ float total;
extern "C" {
__global__ void by_integer(unsigned long out) { *(float *)out += 1; }
__global__ void by_member(Job job) { *job.out += job.n; }
__global__ void by_table(float *const *rows) { *rows[0] += 1; }
__global__ void by_records(const Job *jobs) { *jobs->out += jobs->n; }
__global__ void by_chain(const Node *first) { *first->next->out += 1; }
__global__ void by_variable() { *(float *)kept += 1; }
__global__ void by_total() { total += 1; }
__global__ void by_pointer() { *pointer += 1; }
__global__ void reads_table(const float *const *rows, float *y) { *y = *rows[0]; }
__global__ void by_map(const __grid_constant__ CUtensorMap map) {}
}
"""
WAYS = ["integer", "member", "table", "records", "chain", "variable"]


@pytest.fixture
def indirect(load_once, bodies, launching):
    launching.variables.update(kept=8, pointer=8, total=4)
    return load_once(source=f"#include <cuda.h>{INDIRECT}", archs="compute_80")


@pytest.fixture
def tune_through(indirect, bodies, ctx, driver):
    """Tunes a kernel that adds its block's size to the float at an address."""

    def arguments_for(way, address):
        job = np.array((1, address), indirect.Job.dtype)
        last = ctx.to_device(np.array([(0, address)], indirect.Node.dtype))
        if way == "variable":
            indirect.kept.write(address, ctx)
        return last, {
            "integer": [address],
            "member": [job],
            "table": [ctx.to_device(np.uint64([0, address]))],
            "records": [ctx.to_device(job.reshape(1))],
            "chain": [ctx.to_device(np.array([(last.value, 0)], indirect.Node.dtype))],
        }.get(way, [])

    def run(way, address, arguments=None, **settings):
        def body(*_):
            cell = ctypes.c_float.from_address(address)
            bodies.inputs.append(cell.value)
            cell.value += driver.launches[-1][2][0]

        bodies[f"by_{way}"] = body
        _kept, usual = arguments_for(way, address)
        kernel = getattr(indirect, f"by_{way}")
        with ctx.current():
            tuned = tune(kernel, arguments or usual, block=[32, 64], grid=1, **settings)
        return [each.status for each in tuned.results]

    return run


@pytest.fixture
def foreign(ctx, bodies):
    """Memory that only the driver knows, as that of another library."""
    with ctx.current():
        _, pointer = cuda.cuMemAlloc(16)
        memory = cu.DevicePtr.from_handle(int(pointer), 16)
        array = cu.Buffer.from_pointer(memory, 4, "f4")
        array.copy_from(np.full(4, 5, "f4"))
        yield array
        ctx.synchronize()
        cuda.cuMemFree(pointer)


@pytest.mark.parametrize("way", WAYS)
def test_a_buffer_behind_a_bare_address_is_restored_and_compared(
    way, tune_through, ctx, bodies
):
    out = ctx.to_device(np.full(4, 5, "f4"))
    assert tune_through(way, out.value + 4) == ["ok", "differs"]
    assert (set(bodies.inputs), out.to_host().tolist()) == ({5}, [5] * 4)


@pytest.mark.parametrize("way", WAYS)
def test_other_memory_behind_a_bare_address_must_be_named(
    way, tune_through, foreign, bodies
):
    with pytest.raises(ValueError, match=f"address {foreign.value:#x}, .* `reached`"):
        tune_through(way, foreign.value)
    assert not bodies.inputs
    assert tune_through(way, foreign.value, reached={"out": foreign}) == [
        "ok",
        "differs",
    ]
    assert (set(bodies.inputs), foreign.to_host().tolist()) == ({5}, [5] * 4)


def test_an_array_that_a_variable_was_given_is_restored(
    indirect, tune_through, foreign, bodies, ctx
):
    indirect.pointer.write(foreign, ctx)
    assert (
        tune_through("pointer", foreign.value, stream=ctx.stream_create())[1]
        == "differs"
    )
    assert (set(bodies.inputs), foreign.to_host()[0]) == ({5}, 5)


def test_a_variable_is_restored_and_compared(indirect, tune_through, bodies, ctx):
    indirect.total.write(5, ctx)
    address = indirect.total.buffer(ctx).value
    assert tune_through("total", address) == ["ok", "differs"]
    assert tune_through("total", address, compare="total", atol=32) == ["ok", "ok"]
    assert (set(bodies.inputs), indirect.total.read(ctx)) == ({5}, 5)


def test_the_memory_of_a_tensor_map_is_restored(tune_through, bodies, ctx):
    out = ctx.to_device(np.full((4, 16), 5, "f4"))
    with ctx.current():
        tensor_map = cu.tensor_map_encode_tiled(
            cu.TensorMapDataType.FLOAT32,
            out,
            [16, 4],
            [64],
            [16, 4],
            [1, 1],
            0,
            0,
            0,
            0,
        )
    assert tune_through("map", out.value, [tensor_map]) == ["ok", "differs"]
    assert (set(bodies.inputs), out.to_host()[0, 0]) == ({5}, 5)


def test_addresses_that_are_only_read_and_large_numbers_pass(
    indirect, foreign, bodies, ctx
):
    bodies["reads_table"] = bodies["by_integer"] = lambda *_: None
    table, y = ctx.to_device(np.uint64([foreign.value])), ctx.zeros(1, "f4")
    assert tune(indirect.reads_table, (table, y), threads=1).results[0].status == "ok"
    with ctx.current():
        assert (
            tune(indirect.by_integer, (1 << 46,), threads=1).results[0].status == "ok"
        )


def test_a_tuned_launcher_keeps_its_macros_when_tuned_again(load_once, arguments):
    text = f"#ifndef MORE\n#define MORE 0\n#endif\n{SOURCE}"
    plain = load_once(source=text, archs="compute_80").plain
    first = tune(plain, arguments, defines={"STEP": [7]}, threads=1)
    second = tune(first.launcher, arguments, defines={"MORE": [2]}, threads=1)
    assert "STEP=7 -D MORE=2" in second.launcher.__qualname__
