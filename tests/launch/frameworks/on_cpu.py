"""Lets the CPU builds of PyTorch and JAX launch kernels, which the stand-in runs in NumPy."""

import ctypes
import functools
import gc
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from launch.launch_model import LaunchModel

from genlib.kernels.tuning.results import Results, Trial, Tuned
from genlib.kernels.tuning.space import Space

SOURCES = [Path(__file__).with_name(name) for name in ("traced.cu", "multiply.cu")]
HOST = Path(__file__).with_name("host.cu")
HOST_NAMES = "negate", "half", "twice", "increment"


def tuned_triple(kernels):
    """What `tune` gives for `multiply`, if a factor of 3 and blocks of 2 are the fastest."""
    shape = {
        "block": [2, 4],
        "grid": lambda x, block: (x.shape[0] + block - 1) // block,
    }
    space = Space([{"FACTOR": [3]}], shape, lambda n: n > 1, ["out", "x", "n"])
    best = Trial({"FACTOR": 3, "block": 2})
    return Tuned(kernels.multiply[np.float32, 3], Results([best]), space)


def is_collected(reference):
    # One round frees the framework's objects, whose C++ parts hide what they hold.
    gc.collect()
    gc.collect()
    return reference() is None


def _unpack(letters, data):
    values = struct.unpack_from(letters, data)
    return values[0] if len(values) == 1 else values


def _array(pointer, length, ctype=ctypes.c_float):
    address = pointer if isinstance(pointer, int) else _unpack("Q", pointer)
    return np.ctypeslib.as_array((ctype * length).from_address(address))


def _int(data):
    return _unpack("i", data)


class Bodies(dict):
    """The work of each kernel in `SOURCES`, on the bytes of its arguments."""

    total = 0

    def get(self, name):
        if instance := re.search(r"multiplyI([fi])Li(\d+)", name):
            ctype = {"f": ctypes.c_float, "i": ctypes.c_int}[instance[1]]
            return lambda *each: self._multiply(ctype, int(instance[2]), *each)
        return getattr(self, f"_{name}", None) or super().get(name)

    def _multiply(self, ctype, factor, out, x, n):
        _array(out, _int(n), ctype)[:] = factor * _array(x, _int(n), ctype)

    def _saxpy(self, y, x, a, n):
        _array(y, _int(n))[:] += _unpack("f", a) * _array(x, _int(n))

    def _split(self, low, x, high, n, at):
        for out, function in (low, np.minimum), (high, np.maximum):
            function(_array(x, _int(n)), _unpack("f", at), out=_array(out, _int(n)))

    def _reverse(self, out, x, n):
        # One by one, so that it goes wrong in place, as the kernel may.
        for i in range(_int(n)):
            _array(out, _int(n))[i] = _array(x, _int(n))[-1 - i]

    def _gather(self, out, x, step, n):
        _array(out, _int(n))[:] = _array(x, _int(n) * _int(step))[:: _int(step)]

    def _spell(self, out, sign, v, seed, flag):
        numbers = _int(sign), sum(_unpack("3f", v)), _unpack("Q", seed) >> 60, flag[0]
        _array(out, 4)[:] = numbers

    def _transform(self, y, f, n):
        y, (scale, shift) = _array(y, _int(n)), _unpack("2f", f)
        y[:] = scale * y + shift

    def _transform_pair(self, pair):
        for i in 0, 8:
            self._transform(pair[i:], pair[16 + i :], struct.pack("i", 1))

    def _copy(self, slices):
        to, source, n = _unpack("QQi", slices)
        _array(to, n)[:] = _array(source, n)

    def _add_up(self, step):
        self.total += _int(step)

    def _tell(self, out):
        _array(out, 1)[0], self.total = self.total, 0

    def _first_column(self, out, matrix):
        data, rows, _, step, _ = _unpack("Q4i", matrix)
        _array(*_unpack("QQ", out))[:] = _array(data, rows * step)[::step]

    def _spread(self, outs, xs, count):
        tables = (_array(each, _int(count), ctypes.c_uint64) for each in (outs, xs))
        for out, x in zip(*tables, strict=True):
            _array(int(out), 1)[:] = _array(int(x), 1)


@pytest.fixture(scope="module")
def host(build):
    settings = {"defines": "ON_CPU", "libraries": "cuda", "options": "-cudart=none"}
    return build(HOST, host=HOST_NAMES, **settings)


@pytest.fixture(scope="module")
def model(standin):
    with pytest.MonkeyPatch.context() as patch:
        LaunchModel(standin).install(patch)
        patch.setattr(standin, "kernels", Bodies(standin.kernels))
        yield standin


@pytest.fixture(scope="module")
def build(model, load_once):
    """`load`, as PTX, which the stand-in reads."""
    return functools.partial(load_once, archs="compute_80")


@pytest.fixture
def fresh(build):
    """Gives a module of `SOURCES` that no cache holds."""
    build = functools.partial(build)
    return functools.partial(build.func.__wrapped__, *SOURCES, **build.keywords)
