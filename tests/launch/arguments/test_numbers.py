"""Libraries' numbers, records, handles and `reinterpret`, on the stand-in driver."""

import ctypes
import math
import struct

import numpy as np
import pytest
from launch.arguments.arrays import InterfaceView, address_in

import cu
from cu._core.abi.block import Block
from cu._launch.parameters.numbers import NUMBERS


def test_complex_numbers_pass_by_pointer_and_by_value(natural, ctx, sent, launching):
    z = ctx.empty(1, "c8")
    assert sent(natural.square, z, 1 + 2j)[1] == np.complex64(1 + 2j).tobytes()
    with pytest.raises(TypeError, match="but got an array of complex128"):
        sent(natural.square, ctx.empty(1, "c16"), 0)
    launching.variables["phase"] = 16
    natural.phase.write(3j, ctx)
    assert natural.phase.read(ctx) == 3j


def test_a_struct_that_only_shares_the_name_is_no_number(natural, sent):
    with pytest.raises(TypeError, match="`z` must be a complex_float_, not complex"):
        sent(natural.own_complex, None, 2j)


def test_narrow_floats_arrive_as_their_bits(natural, sent):
    values = -6, (0.5, 1, 1.5, 2), (28, -0.0625), 8, (1, -2)
    data = sent(natural.narrow, None, *values, None)[1:-1]
    assert [each.hex() for each in data] == ["0f", "2143", "1f21", "82", "38c0"]


def test_a_wrapper_takes_its_number_or_its_storage(natural, ctx, sent):
    sample = natural.Sample(weight=0.1, z=1j, more=ctx.empty(1, "f2"))
    assert (sample.weight, sample.z) == (np.float16(0.1), 1j)
    assert natural.Sample.dtype["weight"] == "f2" and natural.Sample.dtype["z"] == "c8"
    for dtype, half in ("f2", 1.5), ("u2", natural.half_t(storage=0x3E00)):
        data = sent(natural.wrapped, ctx.empty(1, dtype), half, 1, sample)
        assert data[1:3] == [np.float16(1.5).tobytes(), b"\x40"]
    with pytest.raises(
        TypeError, match=r"`more` is `half_t \*`, but got an array of float32"
    ):
        sample.more = ctx.empty(1, "f4")


def test_numbers_are_known_where_the_kernel_never_touches_them(natural):
    b, z = (each.codec.pointee for each in natural.untouched._signature.parameters)
    assert b.fits("bfloat16") and not b.fits("float16")
    assert z.fits("complex128") and not z.fits("complex64")


def bits_of(dtype, value):
    NUMBERS[dtype].store(block := Block(NUMBERS[dtype].size), 0, value, "x")
    return int.from_bytes(block.data.raw, "little")


def values_of(fraction, bias, count):
    """The first `count` values of a format, by its definition."""
    fields = (divmod(bits, 1 << fraction) for bits in range(count))
    return [(bool(e) + m / 2**fraction) * 2.0 ** (max(e, 1) - bias) for e, m in fields]


@pytest.mark.parametrize(
    ("dtype", "values", "largest"),
    [
        ("float4_e2m1fn", values_of(1, 1, 8), 6),
        ("float6_e2m3fn", values_of(3, 1, 32), 7.5),
        ("float6_e3m2fn", values_of(2, 3, 32), 28),
        ("float8_e4m3fnuz", values_of(3, 8, 128), 240),
        ("float8_e5m2fnuz", values_of(2, 16, 128), 57344),
        ("float8_ue4m3", values_of(3, 7, 127), 448),
        ("float8_e8m0fnu", [2.0 ** (n - 127) for n in range(255)], 2.0**127),
    ],
)
def test_each_format_rounds_to_the_nearest(dtype, values, largest):
    assert values[-1] == largest
    for bits, value in enumerate(values):
        assert NUMBERS[dtype].value_of(bits) == value and bits_of(dtype, value) == bits
        if bits:
            middle = (values[bits - 1] + value) / 2
            assert bits_of(dtype, math.nextafter(middle, 0)) == bits - 1
            assert bits_of(dtype, math.nextafter(middle, math.inf)) == bits
    for value in 1.6 * largest, math.inf:
        with pytest.raises(OverflowError, match="`x` is too large"):
            bits_of(dtype, value)


def test_special_values_are_kept_or_refused():
    assert [bits_of("float8_e4m3fnuz", x) for x in (-0.0, -1e-9, math.nan)] == [
        0,
        0,
        0x80,
    ]
    assert bits_of("tfloat32", 1 + 2**-10 + 2**-13) == 0x3F802000
    refused = {"float4_e2m1fn": math.nan, "float8_e8m0fnu": 0, "float8_ue4m3": -1}
    for dtype, value in refused.items():
        with pytest.raises(ValueError, match="`x` "):
            bits_of(dtype, value)


def test_records_and_ctypes_structs_pass_by_value(natural, sent):
    class Body(ctypes.Structure):
        _fields_ = (("mass", ctypes.c_float), ("id", ctypes.c_int))

    records = np.array([(1, 2), (2.5, 7)], natural.Body.dtype)
    for body in records[1], records[1:].reshape(()), Body(2.5, 7):
        assert sent(natural.weigh, None, body)[1] == struct.pack("fi", 2.5, 7)


OTHER_RECORDS = [
    ("i4,f4", "other fields"),
    ("f4,i4,i4", "12-byte records"),
    (">f4,>i4", "big-endian"),
    ([("x", "O")], "Python objects"),
]


def test_a_record_of_another_layout_is_refused(natural, sent):
    for dtype, message in OTHER_RECORDS:
        with pytest.raises(TypeError, match=f"`body` .*{message}"):
            sent(natural.weigh, None, np.zeros(1, dtype)[0])


def floats(names):
    return [(name, "f4") for name in names.split()]


def probe_dtype(first="low high", at="x y", last="in is", end="mass id"):
    ends = list(zip(end.split(), ("f4", "i4"), strict=True))
    return [*floats(first), ("at", floats(at)), ("ends", ends, 2), *floats(last)]


FLAT_ENDS = [("m0", "f4"), ("i0", "i4"), ("m1", "f4"), ("i1", "i4")]


@pytest.mark.parametrize(
    ("dtype", "said"),
    [
        (probe_dtype(first="high low"), "`high` is at byte 0, but in C.. at byte 4"),
        (probe_dtype(first="high other"), "`high` is at byte 0"),
        (probe_dtype(at="y x"), "`y` is at byte 8, but in C.. at byte 12"),
        (probe_dtype(end="id mass"), "`id` is at byte 16"),
        (probe_dtype(last="is in"), "`is` is at byte 32"),
        ([*floats("a b c d"), *FLAT_ENDS, *floats("low f")], "`low` is at byte 32"),
    ],
)
def test_a_record_with_the_names_in_another_order_is_refused(
    natural, ctx, sent, dtype, said
):
    with pytest.raises(TypeError, match=f"`p` .* another order: {said}"):
        sent(natural.probe, np.zeros(1, dtype)[0], None, None)
    records = ctx.zeros(2, np.dtype(dtype))
    with pytest.raises(TypeError, match=f"`all` .* another order: {said}"):
        sent(natural.probe, natural.Probe(), records, None)
    sent(natural.probe, natural.Probe(), cu.reinterpret(records), None)


def test_a_record_may_have_other_names_or_list_them_out_of_order(natural, ctx, sent):
    same = natural.Probe.dtype
    for dtype in (
        same,
        same[list(same.names)[::-1]],
        probe_dtype(),
        probe_dtype("a b", "high low", "x y", "m n"),
        [*floats("low high x y"), *FLAT_ENDS, *floats("e f")],
    ):
        sent(natural.probe, np.zeros(1, dtype)[0], ctx.zeros(1, np.dtype(dtype)), None)


def test_a_vectors_own_names_must_be_in_order(natural, ctx, sent):
    def send(names):
        sent(
            natural.probe, natural.Probe(), None, ctx.zeros(1, np.dtype(floats(names)))
        )

    send("x y z w")
    send("u v w p")
    with pytest.raises(TypeError, match=r"`quads` .* `w` is at byte 0"):
        send("w x y z")


def test_handles_pass_as_themselves_or_by_value(natural, ctx, sent):
    loop = cu.GraphConditionalHandle.from_handle(77)
    assert address_in(sent(natural.step, None, 77)[1]) == 77
    with ctx.stream_create().capture():
        assert address_in(sent(natural.step, None, loop)[1]) == 77
    graph, node = ctx.graph_create().instantiate(), cu.GraphDeviceNode.from_handle(88)
    assert list(map(address_in, sent(natural.handles, graph, node))) == [
        graph.value,
        88,
    ]
    assert sent(natural.handles, None, None) == [bytes(8)] * 2
    with pytest.raises(TypeError, match="`loop` must be a GraphConditionalHandle, not"):
        sent(natural.step, None, node)


def test_a_conditional_handle_is_refused_outside_a_graph(natural, ctx, driver):
    graph, stream = ctx.graph_create(), ctx.stream_create()
    loop = graph.conditional_handle_create(ctx)
    raw = ctx.module_load_data(".entry step(.param .u64 loop)").get_function("step")
    launches = (
        lambda: natural.step(None, loop, grid=1, block=1, stream=stream),
        lambda: raw.launch(loop, grid=1, block=1, stream=stream),
        lambda: ctx.launch_kernel(raw, 1, 1, 1, 1, 1, 1, 0, stream, [loop]),
    )
    for launch in launches:
        with stream.capture() as batch:
            launch()
        batch.launch(stream)
        driver.launches.clear()
        with pytest.raises(ValueError, match=r"conditional handle.*outside its graph"):
            launch()
        assert not driver.launches


def test_reinterpret_waives_the_dtype_alone(natural, ctx, sent):
    base = np.zeros(32, "f2")
    halves = ctx.to_device(base)
    assert (
        address_in(sent(natural.wide, cu.reinterpret(halves), None)[0]) == halves.value
    )
    assert address_in(sent(natural.copy, cu.reinterpret(halves), None)[0], 8) == 16
    gapped = InterfaceView(halves, base[::2], base)
    frozen = InterfaceView(halves, base[::2], base, is_readonly=True)
    sent(natural.wide, cu.strided(cu.reinterpret(cu.readonly(frozen))), None)
    sent(natural.wide, cu.unordered(cu.reinterpret(cu.readonly(halves))), None)
    for array, message in [
        (halves[1:], "aligned to 16"),
        (gapped, "not C-contiguous"),
        (cu.strided(frozen), "read-only"),
    ]:
        with pytest.raises(ValueError, match=message):
            sent(natural.wide, cu.reinterpret(array), None)
    with pytest.raises(TypeError, match="an array of float16"):
        sent(natural.wide, halves, None)
