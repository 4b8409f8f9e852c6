"""`launcher.jax`, wherever the fixtures `build` and `host` put it."""

import ctypes
import functools
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.experimental.buffer_callback import buffer_callback
from launch.frameworks.on_cpu import SOURCES, is_collected, tuned_triple
from numpy.testing import assert_array_equal

import cu

eager_and_jitted = pytest.mark.parametrize(
    "run", [lambda f: f, jax.jit], ids=["eager", "jit"]
)


@pytest.fixture(scope="module")
def k(build):
    return build(*SOURCES)


@pytest.fixture(scope="module")
def saxpy(k):
    return lambda y, x, a=2.0: k.saxpy.jax(y, x, a, x.size, threads=x.size)


def ramp(*shape):
    return jnp.arange(1.0, np.prod(shape or 4) + 1).reshape(shape or 4)


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


@eager_and_jitted
def test_an_array_is_updated_as_a_copy(saxpy, run):
    y = ramp()
    new, old = run(lambda y: (saxpy(y, 10 * y) + 1, y * 1))(y)
    assert (new.tolist(), old.tolist()) == ([22, 43, 64, 85], [1, 2, 3, 4])
    assert y.tolist() == [1, 2, 3, 4]


def test_a_donated_array_is_updated_in_place(saxpy):
    y = ramp() + 0
    address = y.unsafe_buffer_pointer()
    new = jax.jit(saxpy, donate_argnums=0)(y, ramp())
    assert (new.tolist(), new.unsafe_buffer_pointer()) == ([3, 6, 9, 12], address)


def test_a_slice_is_no_output_of_its_own_launch(k):
    n = 1 << 22

    def f(x):
        y = x + 1
        return y.at[1].set(k.reverse.jax(like(y[1]), cu.readonly(y[1]), n, threads=n))

    assert_array_equal(jax.jit(f)(x := ramp(3, n))[1], x[1, ::-1] + 1)


def test_what_is_read_is_not_overwritten_by_an_update_of_it(k):
    n = 1 << 12
    f = jax.jit(lambda x: k.reverse.jax(y := x + 1, cu.readonly(y), n, threads=n))
    assert_array_equal(f(ramp(n)), ramp(n)[::-1] + 1)


@eager_and_jitted
def test_results_come_in_the_order_of_the_parameters(k, run):
    f = run(lambda x: k.split.jax(high=x, x=x, n=4, low=like(x), threads=4))
    low, high = f(ramp())
    assert (low.tolist(), high.tolist()) == ([1, 2, 2, 2], [2, 2, 3, 4])


def test_a_transposed_array_arrives_in_c_order(k):
    f = jax.jit(lambda x: k.gather.jax(like(x.T), x.T, 1, 6, threads=6))
    assert_array_equal(f(ramp(2, 3)), ramp(2, 3).T)


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 1), (1, 0)])
def test_vmap_launches_for_each(saxpy, axes):
    y, x = (ramp() if axis is None else ramp(4, 4) for axis in axes)
    expected = jax.vmap(lambda y, x: y + 2 * x, axes)(y, x)
    assert_array_equal(jax.vmap(saxpy, axes)(y, x), expected)
    assert_array_equal(jax.jit(jax.vmap(saxpy, axes))(y, x), expected)


def test_scan_carries_an_array_and_passes_numbers(saxpy):
    def step(y, inputs):
        return saxpy(saxpy(y, *inputs), ramp()), y.sum()

    y, sums = jax.lax.scan(step, jnp.zeros(4), (jnp.ones((3, 4)), ramp(3)))
    assert (y.tolist(), sums.tolist()) == ([12, 18, 24, 30], [0, 24, 52])


@eager_and_jitted
def test_custom_vjp_launches_both_ways(saxpy, run):
    triple = jax.custom_vjp(lambda x: saxpy(x, x))
    triple.defvjp(lambda x: (triple(x), None), lambda _, grad: (saxpy(grad, grad),))
    f = run(jax.vmap(jax.value_and_grad(lambda x: triple(x * x).sum())))
    values, grads = f(ramp(2, 2))
    assert (values.tolist(), grads.tolist()) == ([15, 75], [[6, 12], [18, 24]])


@eager_and_jitted
def test_a_template_follows_the_dtype(k, run):
    def f(x, n):
        x = k.multiply.jax(like(x), x, n, threads=n)
        return k.multiply[x.dtype, 5].jax(x, x, 4, threads=4)

    for x in ramp(), ramp().astype(jnp.int32):
        result = run(f)(x, jnp.int32(4))
        assert (result.tolist(), result.dtype) == ([10, 20, 30, 40], x.dtype)


@eager_and_jitted
def test_a_tuned_launcher_shapes_the_launch(k, run):
    f = run(lambda x: tuned_triple(k).jax(like(x), x, 5))
    assert_array_equal(f(ramp(5)), 3 * ramp(5))


@eager_and_jitted
def test_values_of_all_kinds_arrive(k, run):
    record = np.array((1, 10), k.Affine.dtype)[()]

    def f(y, v):
        y = k.spell.jax(y, k.Sign.MINUS, v, 2**64 - 1, True, grid=1, block=1)
        y = k.transform.jax(y, k.Affine(scale=2), np.int32(4), threads=4)
        return k.transform.jax(y, record, 4, threads=4)

    assert run(f)(np.zeros(4, "f4"), ramp(3)).tolist() == [8, 22, 40, 12]


@eager_and_jitted
def test_spans_lists_and_marks_tell_what_is_written(k, run):
    def f(x):
        column = k.first_column.jax(like(x[:, 0]), x, threads=2)
        a, b = k.spread.jax([like(x[0, 0]), x[0, 0]], [x[1], x[0, 1:]], 2, threads=2)
        bits = cu.reinterpret(x.view(jnp.int32))
        return column, a, b, k.gather.jax(column, bits, 2, 2, threads=2)

    assert [each.tolist() for each in run(f)(ramp(2, 3))] == [[1, 4], 4, 2, [1, 3]]


@eager_and_jitted
def test_a_host_function_runs_each_time_and_returns_its_number_last(host, run):
    f = run(lambda x: (*host.negate.jax(like(x), x, 4), host.half.jax(x[2])))
    (out, first, half), (_, second, _) = f(ramp()), f(ramp())
    assert (out.tolist(), second - first, half) == ([-1, -2, -3, -4], 4, 1.5)
    with pytest.raises(TypeError, match="no number"):
        host.twice.jax(1)
    with pytest.raises(TypeError, match="`out` has memory that XLA cannot see"):
        host.negate.jax(cu.on_host(np.zeros(4, np.float32)), ramp(), 4)


@eager_and_jitted
def test_a_ctypes_struct_is_read_at_each_call(k, run):
    class Affine(ctypes.Structure):
        _fields_ = ("scale", ctypes.c_float), ("shift", ctypes.c_float)

    def f(y):
        affine = Affine(2, 0)
        for affine.shift in 1, 10:
            y = k.transform.jax(y, affine, 4, threads=4)
        return y

    assert run(f)(ramp()).tolist() == [16, 20, 24, 28]


def test_an_empty_array_passes(saxpy):
    chain = jax.jit(lambda x: functools.reduce(saxpy, [x] * 8))
    assert chain(jnp.zeros(0)).shape == (0,)


def test_equal_numbers_are_told_apart(k):
    for zero in 0.0, -0.0:
        y = k.saxpy.jax(-jnp.zeros(1), jnp.ones(1), zero, 1, threads=1)
        assert np.signbit(y[0]) == np.signbit(zero)


@settings(max_examples=10)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=12))
def test_a_random_program_equals_numpy(saxpy, steps):
    def program(update, arrays):
        arrays = list(arrays)
        for target, y, x in steps:
            arrays[target] = update(arrays[y], arrays[x], -1.0)
        return arrays

    jitted = jax.jit(functools.partial(program, saxpy))
    for start in np.arange(36, dtype=np.float32).reshape(3, 3, 4):
        assert_array_equal(jitted(start), program(lambda y, x, a: y + a * x, start))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("k.saxpy.jax(x, x.astype('int32'), 2, 4)", r"saxpy\(\): `x` is .* of int32"),
        ("k.saxpy.jax(like(x > 0), x, 2, 4)", "`y` is .* of bool"),
        ("k.spread.jax([x], [x, x > 0], 2)", r"`xs\[1\]` is .* of bool"),
        ("k.saxpy.jax(x, x, 2, 4.0)", "`n` must be an integer"),
        ("k.saxpy.jax(x, x, 2, x[0])", "`n` must be an integer"),
        ("k.saxpy.jax(x, x, x, 4)", "`a` must be"),
        ("k.saxpy.jax(x, x, np.array(0.1), 4)", "`a` .* would lose bits"),
        ("k.saxpy.jax(x, x, {}, 4)", "cannot compile in a dict"),
        ("k.saxpy.jax(x, x, 2)", "missing a required argument: 'n'"),
        ("k.saxpy.jax(x, like(x), 2, 4)", "`x` is not written"),
        ("k.saxpy.jax(x, x, 2, 4, stream=None)", "XLA's stream"),
        ("k.saxpy.jax(x, cu.Ctx(0).zeros(4, 'f4'), 2, 4)", "a Buffer has memory"),
        ("k.saxpy.jax(x, x, 2, 4)", r"saxpy\(\): give `grid` and `block`"),
        ("k.saxpy.jax(x, x, 2, 4, grid=1, threads=4)", "give `grid` and `block`"),
        ("k.saxpy.jax(x, x, 2, 4, grid=1, block=(4, 1.0))", "`block` must be an int"),
        ("k.saxpy.jax(x, np.ones(4), 2, 4)", "`x` is a NumPy array of a 64-bit"),
        ("k.saxpy.jax(x, cu.reinterpret(jax.random.key(0)), 2, 2)", "key_data"),
        ("k.saxpy.jax(x, x, ctypes.c_float(2), 4)", "cannot compile in a c_float"),
        ("k.add_up.jax(1)", "writes no array"),
        ("k.multiply.jax(x)", "fits no kernel"),
        ("k.saxpy(x, x, 2, 4)", r"`y` is being traced.*\.jax"),
    ],
)
def test_a_wrong_call_is_refused_while_tracing(k, call, message):
    with pytest.raises(TypeError, match=message):
        jax.eval_shape(lambda x: eval(call, globals(), {"k": k, "x": x}), ramp())


def test_a_launcher_takes_the_buffers_of_a_callback(k, stream_of):
    def callback(context, out, x):
        stream = cu.Stream.from_handle(stream_of(context))
        with pytest.raises(ValueError, match="`out` is read-only"):
            k.gather(x, x, 1, 4, threads=4, stream=stream)
        k.gather(out, x, 1, 4, threads=4, stream=stream)

    copy = buffer_callback(callback, like(ramp()))
    assert jax.jit(lambda x: copy(x * 2) + 1)(ramp()).tolist() == [3, 5, 7, 9]


@eager_and_jitted
def test_a_module_goes_with_the_last_function_that_calls_it(fresh, run):
    def double(x):
        return k.multiply.jax(like(x), x, 4, threads=4)

    reference = weakref.ref(k := fresh())
    assert_array_equal(run(double)(ramp()), 2 * ramp())
    double = k = None
    assert is_collected(reference)


@pytest.mark.parametrize(
    "compiled",
    [
        jax.jit,
        lambda f: jax.jit(jax.vmap(f)),
        lambda f: jax.jit(f).lower(ramp(1, 4)).compile(),
    ],
    ids=["jit", "vmap", "ahead of time"],
)
def test_compiled_code_keeps_its_launcher(fresh, compiled):
    reference = weakref.ref(k := fresh())
    f = compiled(lambda x: k.multiply.jax(like(x), x, 4, threads=4))
    f(ramp(1, 4)).block_until_ready()
    k = None
    assert not is_collected(reference)
    assert_array_equal(f(-ramp(1, 4)), -2 * ramp(1, 4))
    del f
    assert is_collected(reference)
