"""What NVRTC and nvcc have in common: each turns a source into PTX, or says why not."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from ...support.diagnostics import Failure, Place
from .flags import CompilerFlags

UNIT = "unit.cu"
"""The file name that the compilers see, which keeps the user's out of the symbols."""

COMMON_FLAGS = ("--diag-suppress=177",)
"""Silences "never referenced", which a static kernel launched from Python would get."""

_HEADERS = {
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "__nv_fp8": "cuda_fp8.h",
    "cuda::std::complex": "cuda/std/complex",
}
"""A template may be given these types though its source does not include them."""

_ERROR = re.compile(
    r"^(?P<file>.+?)(?:\((?P<line>\d+)\)|:(?P<gcc_line>\d+)(?::\d+)?): "
    r"(?=(?:\w+ )?[eE]rror)",
    re.MULTILINE,
)
_LOG_NOISE = re.compile(
    r"^(Remark: The warnings can be.*|\d+ (\w+ )?errors? detected in.*"
    r"|[cC]ompilation terminated\.|\s*)(\n|\Z)",
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class PtxOutput:
    ptx: str
    warnings: str
    files: Mapping[int, str]
    """The user's path for each number that the debug information gives a file."""
    dependencies: frozenset[str] = frozenset()
    """The files that nvcc read. Empty for NVRTC, which is handed the user's headers."""


class Frontend(Protocol):
    @property
    def name(self) -> Literal["nvrtc", "nvcc"]: ...

    def translate(self, target: str, epilogue: str, *, debug: bool) -> PtxOutput:
        """Compiles the source and then `epilogue`, for a target like `compute_90`."""


def debug_prologue(flags: CompilerFlags) -> str:
    """What a build begins with if it is made only to be described."""
    # The debug information omits a parameter that is marked `__grid_constant__`.
    prologue = "#undef __grid_constant__\n#define __grid_constant__\n"
    # The source must declare the types that it declares in the real build.
    return prologue + "#undef __CUDACC_DEBUG__\n" * (flags.debug != "-G")


def includes_for(instances: Iterable[str]) -> str:
    """The headers that the template arguments in these names need."""
    text = " ".join(instances)
    return "".join(
        f"#include <{file}>\n" for word, file in _HEADERS.items() if word in text
    )


def files_of(ptx: str) -> dict[int, str]:
    """The `.file` table of `ptx`, with the C escapes in its names decoded."""
    return {
        int(number): name.encode(errors="surrogateescape")
        .decode("unicode_escape")
        .encode("latin-1")
        .decode(errors="surrogateescape")
        for number, name in re.findall(r'\t\.file\s+(\d+) "(.*)"', ptx)
    }


def tidy(log: str) -> str:
    return _LOG_NOISE.sub("", log).rstrip()


def compile_failure(log: str, source: Place, target: str) -> Failure:
    """A failure at the first error in `log`, whose message is the rest of the log."""
    log = tidy(log)
    gpu = target.replace("compute_", "sm_")
    if error := _ERROR.search(log):
        source = Place(error["file"], int(error["line"] or error["gcc_line"]))
        log = log[error.end() :]
    return Failure(source, f"{log or 'the compiler crashed'}\n(compiling for {gpu})")
