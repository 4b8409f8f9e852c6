"""Puts the three output files together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...support.writer import MARK
from ..read.functions import EXACT
from ..read.overloads import Prototype
from ..schedule.interface import Interface
from ..schedule.plan import RegionPlan
from . import ctext
from .gpu import emit_gpu
from .host import c_functions, own_names
from .kernels import emit_functions, emit_kernel
from .steps import LoopingKernel

_SUPPORT = Path(__file__).with_name("support")
_HOST_SUPPORT = (
    "boxes.h",
    "caller.h",
    "run.h",
    "memory.h",
    "region.h",
    "pages.h",
    "staging.h",
    "arrays.h",
    "mirror.h",
)


@dataclass(frozen=True)
class Offload:
    """The text for one region that goes to the GPU."""

    interface: Interface
    device_code: list[list[str]]
    host_code: list[list[str]]
    """The function that the host file calls, after what only it uses."""
    support: tuple[str, ...]
    """The files of support code that only some regions need."""

    @classmethod
    def of(cls, plan: RegionPlan, *, force_gpu: bool) -> Self:
        kernels = {each: emit_kernel(plan, each) for each in plan.schedule.kernels}
        texts = [*emit_functions(plan), *(each.lines for each in kernels.values())]
        looping = LoopingKernel.of(plan, kernels)
        needs = {
            "subscripts.h": plan.checks_subscripts,
            "reductions.h": any(access.fold for _, access in plan.model.accesses()),
            "powers.h": any(EXACT in line for text in texts for line in text),
            "cost.h": not force_gpu,
            "steps.h": looping is not None,
        }
        function = emit_gpu(plan, kernels, looping, force_gpu=force_gpu)
        host_code = [*(looping.definitions() if looping else []), function]
        return cls(
            plan.interface, texts, host_code, tuple(n for n in needs if needs[n])
        )


def host_file(
    path: Path,
    header: str,
    overloaded: Sequence[Prototype],
    clashing: Sequence[str],
    program: bytes,
) -> str:
    top = [
        _banner(path),
        f'#include "{header}"',
        *c_functions(overloaded),
        *own_names(clashing),
        f"#line 1 {ctext.string(str(path))}",
    ]
    return _text(top) + program.decode(errors="surrogateescape")


def header_file(path: Path, parts: Sequence[Offload]) -> str:
    """Has no `#include`, since that would precede the program's feature macros."""
    prototypes = [
        ctext.call(f"genlib_bool {each.name}", each.parameters() or ["void"], ";")
        for each in (part.interface for part in parts)
    ]
    return _text(
        [_banner(path), "#pragma once"],
        _support("common.h"),
        ["#ifdef __cplusplus", 'extern "C" {', "#endif"],
        ["genlib_bool genlib_is_readable(const void *, long, unsigned long *);"],
        *prototypes,
        ["#ifdef __cplusplus", "}", "#endif"],
    )


def kernel_file(path: Path, header: str, parts: Sequence[Offload]) -> str:
    include = f'#include "{header}"'
    if not parts:
        return _text([_banner(path), include])

    def if_needed(*names: str) -> list[list[str]]:
        return [_support(n) for n in names if any(n in part.support for part in parts)]

    return _text(
        [_banner(path)],
        _support("device.h"),
        *if_needed("subscripts.h", "reductions.h", "powers.h"),
        *(function for part in parts for function in part.device_code),
        [
            "// The rest is host code, which NVRTC does not take.",
            "#ifndef __CUDACC_RTC__",
        ],
        ["#include <cuda_runtime.h>", include],
        *map(_support, _HOST_SUPPORT),
        *if_needed("cost.h", "steps.h"),
        *(function for part in parts for function in part.host_code),
        ["#endif"],
    )


def caller_support() -> str:
    """What wrappers for Python need of the support code, which a file without kernels lacks."""
    parts = map(_support, ("device.h", "boxes.h", "caller.h"))
    return _text(["#include <cuda_runtime.h>"], *parts)


def _banner(path: Path) -> str:
    return f"/* {MARK} from {ctext.string(path.name)}. Edit that file, not this one. */"


def _support(name: str) -> list[str]:
    return (_SUPPORT / name).read_text(encoding="utf-8").splitlines()


def _text(*paragraphs: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs) + "\n"
