"""bfloat16 and float8, against formats of NumPy's whose upper bytes they are."""

import math

import numpy as np
import pytest

import cu


class Cell(cu.KernelStruct, size=64):
    bfloat16 = cu.kernel_field(0, "bfloat16")
    float8_e5m2 = cu.kernel_field(0, "float8_e5m2")
    float8_e4m3fn = cu.kernel_field(0, "float8_e4m3fn")
    complex64 = cu.kernel_field(0, "complex64")
    int128 = cu.kernel_field(0, "int128")


def bits_of(dtype, value):
    return int.from_bytes(bytes(Cell(**{dtype: value})), "little")


def positive_values(dtype):
    """Every finite one, in the order of its bits."""
    if dtype == "bfloat16":
        return (np.arange(0x7F80, dtype="u4") << 16).view("f4").tolist()
    if dtype == "float8_e5m2":
        return (np.arange(0x7C, dtype="u2") << 8).view("f2").tolist()
    # With its exponent in the low four bits of float16's, the bias differs by 8.
    return ((np.arange(0x7F, dtype="u2") << 7).view("f2") * 256).tolist()


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2", "float8_e4m3fn"])
def test_values_round_to_the_nearest_and_ties_to_even(dtype):
    values = positive_values(dtype)
    for bits in range(0, len(values) - 1, 31 if dtype == "bfloat16" else 1):
        value, middle = values[bits], (values[bits] + values[bits + 1]) / 2
        assert getattr(Cell(**{dtype: -value}), dtype) == -value
        assert (
            bits_of(dtype, value) == bits_of(dtype, math.nextafter(middle, 0)) == bits
        )
        assert bits_of(dtype, middle) == bits + bits % 2
        assert bits_of(dtype, math.nextafter(middle, math.inf)) == bits + 1
    with pytest.raises(OverflowError, match=f"`{dtype}` is too large"):
        bits_of(dtype, 1.2 * values[-1])
    assert math.isnan(getattr(Cell(**{dtype: math.nan}), dtype))


def test_infinity_passes_where_the_type_has_one():
    assert bits_of("bfloat16", -math.inf) == 0xFF80
    assert Cell(float8_e5m2=math.inf).float8_e5m2 == math.inf
    with pytest.raises(OverflowError):
        Cell(float8_e4m3fn=math.inf)


def test_complex_and_128_bit_numbers():
    assert bytes(Cell(complex64=1 + 2j))[:8] == np.complex64(1 + 2j).tobytes()
    assert bits_of("int128", -2) == 2**128 - 2
    with pytest.raises(OverflowError, match="`int128` is out of range"):
        Cell(int128=2**127)
    with pytest.raises(TypeError, match="`complex64` must be a number"):
        Cell(complex64="1")
