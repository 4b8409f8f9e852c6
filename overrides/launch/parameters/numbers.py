"""The numbers that kernels take, by the names that array libraries give them."""

from __future__ import annotations

import enum
import sys
from operator import index
from typing import Any

from cu._core.abi.block import Block
from cu._core.abi.codecs import DOUBLE, FLOAT, Codec, Integer, Real
from cu._core.abi.masks import is_masked, refuse_masked

from .narrow_floats import Narrow, Nibbles, PowerOfTwo, TensorFloat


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
    def __init__(self, part: Codec) -> None:
        self._part, self.size = part, 2 * part.size

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if is_masked(type(value)):
            refuse_masked(name)
        number = value if hasattr(value, "__complex__") else DOUBLE._check(value, name)
        number = complex(number)
        self._part.store(block, offset, number.real, name)
        self._part.store(block, offset + self._part.size, number.imag, name)

    def load(self, block: Block, offset: int) -> complex:
        real = self._part.load(block, offset)
        return complex(real, self._part.load(block, offset + self._part.size))


_FLOAT4, _BFLOAT16, _FLOAT16 = Narrow(2, 1, "finite"), Narrow(8, 7), Real("=e")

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
    "float4_e2m1fn": _FLOAT4,
    "float4_e2m1": _FLOAT4,
    "float4_e2m1fn_x2": Nibbles(_FLOAT4, 2),
    "float4_e2m1fn_x4": Nibbles(_FLOAT4, 4),
    "float6_e2m3fn": Narrow(2, 3, "finite"),
    "float6_e3m2fn": Narrow(3, 2, "finite"),
    "float8_e4m3fn": Narrow(4, 3, "fn"),
    "float8_ue4m3": Narrow(4, 3, "fn", is_signed=False),
    "float8_e4m3fnuz": Narrow(4, 3, "fnuz"),
    "float8_e5m2": Narrow(5, 2),
    "float8_e5m2fnuz": Narrow(5, 2, "fnuz"),
    "float8_e8m0fnu": PowerOfTwo(),
    "bfloat16": _BFLOAT16,
    "float16": _FLOAT16,
    "tfloat32": TensorFloat(),
    "float32": FLOAT,
    "float64": DOUBLE,
    "bcomplex32": Complex(_BFLOAT16),
    "complex32": Complex(_FLOAT16),
    "complex64": Complex(FLOAT),
    "complex128": Complex(DOUBLE),
}

_PACKED_FLOAT4 = "float4_e2m1fn_x2", "packed float4_e2m1fn"
ARRAY_DTYPES = {
    "char": ("int8", "uint8"),
    "tfloat32": ("float32",),
    "float8_ue4m3": ("float8_e4m3fn",),
    "float4_e2m1fn_x2": _PACKED_FLOAT4,
    "float4_e2m1fn_x4": _PACKED_FLOAT4,
    # CUTLASS has one type of pointer for both.
    "float4_e2m1": ("float4_e2m1fn", *_PACKED_FLOAT4),
}
"""The dtypes of the arrays that hold a number, where those are not just its own name."""
