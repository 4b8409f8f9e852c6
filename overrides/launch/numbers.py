"""The numbers that kernels take, by the names that array libraries give them."""

from __future__ import annotations

import enum
import math
import struct
import sys
from operator import index
from typing import Any

from cu._core.abi.block import Block
from cu._core.abi.codecs import DOUBLE, FLOAT, Codec, Integer, Real


class Boolean(Integer):
    def __init__(self) -> None:
        super().__init__("B")

    def _check(self, value: Any, name: str) -> int:
        if type(value) is getattr(sys.modules.get("numpy"), "bool_", bool):
            return int(bool(value))
        if not hasattr(value, "__index__"):
            raise TypeError(f"`{name}` must be a bool, not {type(value).__name__}")
        if index(value) not in (0, 1):
            raise OverflowError(f"`{name}` must be a bool, but is {value}")
        return index(value)

    def load(self, block: Block, offset: int) -> bool:
        return bool(super().load(block, offset))


class Enumerated(Integer):
    """As in C, any integer of the right size passes, except another enum's member."""

    def __init__(self, cls: type[enum.IntEnum], storage: Integer) -> None:
        super().__init__(storage._layout.format)
        self._cls = cls

    def _check(self, value: Any, name: str) -> int:
        if isinstance(value, enum.Enum) and not isinstance(value, self._cls):
            raise TypeError(f"`{name}` must be a {self._cls.__name__}, not {value!r}")
        return super()._check(value, name)

    def load(self, block: Block, offset: int) -> Any:
        number = super().load(block, offset)
        return next((member for member in self._cls if member == number), number)


class Wide(Codec):
    """`__int128`."""

    size = 16

    def __init__(self, *, signed: bool) -> None:
        self._is_signed = signed

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        try:
            data = index(value).to_bytes(self.size, "little", signed=self._is_signed)
        except TypeError:
            message = f"`{name}` must be an integer, not {type(value).__name__}"
            raise TypeError(message) from None
        except OverflowError:
            raise OverflowError(f"`{name}` is out of range: {value}") from None
        block.data[offset : offset + self.size] = data

    def load(self, block: Block, offset: int) -> int:
        data = block.data[offset : offset + self.size]
        return int.from_bytes(data, "little", signed=self._is_signed)


class Complex(Codec):
    def __init__(self, part: Real) -> None:
        self._part, self.size = part, 2 * part.size

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        number = value if hasattr(value, "__complex__") else DOUBLE._check(value, name)
        number = complex(number)
        self._part.store(block, offset, number.real, name)
        self._part.store(block, offset + self._part.size, number.imag, name)

    def load(self, block: Block, offset: int) -> complex:
        real = self._part.load(block, offset)
        return complex(real, self._part.load(block, offset + self._part.size))


class Narrow(Codec):
    """A float that `struct` does not know. It rounds to the nearest, ties to even."""

    def __init__(
        self, exponent: int, fraction: int, *, is_finite: bool = False
    ) -> None:
        self._fraction, self._is_finite = fraction, is_finite
        self._lowest = 2 - (1 << exponent - 1)
        """The exponent of the smallest normal numbers, which subnormal ones share."""
        self._sign = 1 << exponent + fraction
        self._nan = self._sign - 1
        self._beyond = self._nan if is_finite else self._sign - (1 << fraction)
        self._layout = struct.Struct("H" if self._sign > 0xFF else "B")
        self.size = self._layout.size

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        number = DOUBLE._check(value, name)
        if math.isnan(number):
            bits = self._nan
        elif math.isinf(number) and not self._is_finite:
            bits = self._beyond
        elif math.isinf(number) or (bits := self._round(abs(number))) >= self._beyond:
            raise OverflowError(f"`{name}` is too large for its type: {value}")
        sign = self._sign if math.copysign(1, number) < 0 else 0
        self._layout.pack_into(block.data, offset, sign | bits)

    def _round(self, number: float) -> int:
        exponent = (
            max(math.frexp(number)[1] - 1, self._lowest) if number else self._lowest
        )
        # The significand's leading one, and any carry, add to the exponent's field.
        significand = round(math.ldexp(number, self._fraction - exponent))
        return (exponent - self._lowest << self._fraction) + significand

    def load(self, block: Block, offset: int) -> float:
        (bits,) = self._layout.unpack_from(block.data, offset)
        sign, bits = -1 if bits & self._sign else 1, bits & self._nan
        if bits >= self._beyond:
            is_nan = bits > self._beyond or self._is_finite
            return math.nan if is_nan else sign * math.inf
        steps = max((bits >> self._fraction) - 1, 0)
        significand = bits - (steps << self._fraction)
        return sign * math.ldexp(significand, steps + self._lowest - self._fraction)


NUMBERS: dict[str, Codec] = {
    "bool": Boolean(),
    "char": Integer("b"),
    "int8": Integer("b"),
    "int16": Integer("h"),
    "int32": Integer("i"),
    "int64": Integer("q"),
    "int128": Wide(signed=True),
    "uint8": Integer("B"),
    "uint16": Integer("H"),
    "uint32": Integer("I"),
    "uint64": Integer("Q"),
    "uint128": Wide(signed=False),
    "float8_e4m3fn": Narrow(4, 3, is_finite=True),
    "float8_e5m2": Narrow(5, 2),
    "bfloat16": Narrow(8, 7),
    "float16": Real("=e"),
    "float32": FLOAT,
    "float64": DOUBLE,
    "complex64": Complex(FLOAT),
    "complex128": Complex(DOUBLE),
}
