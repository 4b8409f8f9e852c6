"""The calls that random programs draw from, each with what it does to NumPy arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from core.order.bench import ONE, added, copied, filled, mixed
from standin.clocks import READ, UNORDERED, WRITE

import cu

BUFFERS = ("buffer", "managed")
DEVICE = (*BUFFERS, "plain", "pooled")
HOST = ("pinned", "registered")
ANY = (*DEVICE, *HOST)


class Form(NamedTuple):
    """One way to queue work. `make` takes a bench, two spans, a number and a stream."""

    make: Callable
    effect: Callable
    out: tuple = ANY
    """The kinds of memory that it can write, as `source` has those that it can read."""
    source: tuple = ()
    kinds: tuple = (WRITE, READ)
    """How the specification says that it accesses the two."""
    has_stream: bool = True
    can_be_captured: bool = True
    is_launcher: bool = False
    """Whether `Batch.update` counts it."""


FORMS = []


def form(effect, **facts):
    def register(make):
        FORMS.append(Form(make, effect, **facts))
        return FORMS[-1]

    return register


def _counted(out, salt):
    """Host data that differs from word to word."""
    return np.arange(salt, salt + out.n, dtype=np.uint32)


def _uploaded(out, source, salt):
    out[:] = np.arange(salt, salt + len(out))


def _zeroed(out, source, salt):
    out[:] = 0


# Launchers.


@form(filled, is_launcher=True)
def fill(bench, out, source, salt, stream):
    bench.kernels.fill(out.memory(), out.n, salt, **ONE, stream=stream)


@form(mixed, source=ANY, is_launcher=True)
def mix(bench, out, source, salt, stream):
    bench.kernels.mix(out.memory(), source.memory(), out.n, salt, **ONE, stream=stream)


@form(mixed, source=ANY, is_launcher=True)
def mix_in_a_struct(bench, out, source, salt, stream):
    ends = bench.kernels.Ends(out=out.memory(), source=source.memory())
    bench.kernels.mix_ends(ends, out.n, salt, **ONE, stream=stream)


@form(mixed, source=ANY, is_launcher=True)
def mix_marked_readonly(bench, out, source, salt, stream):
    ends = cu.strided(out.memory()), cu.readonly(source.memory())
    bench.kernels.mix_sloppy(*ends, out.n, salt, **ONE, stream=stream)


@form(added, kinds=(UNORDERED,), is_launcher=True)
def add_marked_unordered(bench, out, source, salt, stream):
    bench.kernels.add(cu.unordered(out.memory()), out.n, salt, **ONE, stream=stream)


@form(added, kinds=(UNORDERED,), is_launcher=True)
def add_through_volatile(bench, out, source, salt, stream):
    bench.kernels.add_volatile(out.memory(), out.n, salt, **ONE, stream=stream)


# Raw launches.


@form(mixed, source=ANY, kinds=(WRITE, WRITE))
def raw_mix(bench, out, source, salt, stream):
    arguments = out.handle(), source.handle(), np.uint32(out.n), np.uint32(salt)
    bench.raw_mix.launch(*arguments, **ONE, stream=stream)


@form(mixed, source=ANY)
def launch_kernel(bench, out, source, salt, stream):
    ends = out.handle(), cu.readonly(source.handle())
    arguments = [*ends, np.uint32(out.n), np.uint32(salt)]
    bench.ctx.launch_kernel(bench.raw_mix, *[1] * 6, 0, stream, arguments)


# The methods of a Buffer.


@form(_zeroed, out=BUFFERS)
def zero(bench, out, source, salt, stream):
    out.array().zero(stream=stream)


@form(copied, out=BUFFERS, source=(*BUFFERS, *HOST))
def copy_from(bench, out, source, salt, stream):
    out.array().copy_from(source.array(), stream=stream)


@form(_uploaded, out=BUFFERS, can_be_captured=False)
def copy_from_pageable(bench, out, source, salt, stream):
    out.array().copy_from(_counted(out, salt), stream=stream)


# Generated functions with a stream.


@form(filled)
def memset_async(bench, out, source, salt, stream):
    bench.ctx.memset_d32_async(out.handle(), salt, stream=stream)


@form(filled, out=DEVICE)
def memset_2d_async(bench, out, source, salt, stream):
    bench.ctx.memset_d2d32_async(out.handle(), 4, salt, 1, out.n, stream)


@form(copied, out=DEVICE, source=ANY)
def memcpy_async(bench, out, source, salt, stream):
    bench.ctx.memcpy_async(out.handle(), source.handle(), stream=stream)


@form(copied, out=DEVICE, source=HOST)
def memcpy_htod_async(bench, out, source, salt, stream):
    bench.ctx.memcpy_htod_async(out.handle(), source.memory(), stream=stream)


@form(copied, out=HOST, source=DEVICE)
def memcpy_dtoh_async(bench, out, source, salt, stream):
    bench.ctx.memcpy_dtoh_async(out.memory(), source.handle(), stream=stream)


@form(copied, out=DEVICE, source=DEVICE)
def memcpy_2d_async(bench, out, source, salt, stream):
    ends = {"dst_device": out.handle(), "src_device": source.handle()}
    copy = cu.Memcpy2D(**ends, dst_pitch=4, src_pitch=4, width_in_bytes=4, height=out.n)
    bench.ctx.memcpy_2d_async(copy, stream)


# Generated functions without one.

_NO_STREAM = {"has_stream": False, "can_be_captured": False}


@form(filled, **_NO_STREAM)
def memset(bench, out, source, salt, stream):
    bench.ctx.memset_d32(out.handle(), salt)


@form(copied, out=DEVICE, source=DEVICE, **_NO_STREAM)
def memcpy_dtod(bench, out, source, salt, stream):
    bench.ctx.memcpy_dtod(out.handle(), source.handle())


@form(copied, out=DEVICE, source=HOST, **_NO_STREAM)
def memcpy_htod(bench, out, source, salt, stream):
    bench.ctx.memcpy_htod(out.handle(), source.memory())


@form(_uploaded, out=DEVICE, **_NO_STREAM)
def memcpy_htod_pageable(bench, out, source, salt, stream):
    bench.ctx.memcpy_htod(out.handle(), _counted(out, salt))


@form(copied, out=HOST, source=DEVICE, **_NO_STREAM)
def memcpy_dtoh(bench, out, source, salt, stream):
    bench.ctx.memcpy_dtoh(out.memory(), source.handle())
