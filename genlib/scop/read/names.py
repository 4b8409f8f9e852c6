"""Gives C's variables names that mean nothing else in CUDA C++."""

import re

from .functions import MATH

_CPP_KEYWORDS = r"""
    alignas | alignof | and | and_eq | bitand | bitor | bool | catch | char\d+_t | class
    | co_await | co_return | co_yield | compl | concept | const(_cast|eval|expr|init)
    | decltype | delete | (dynamic|reinterpret|static)_cast | explicit | export | false
    | friend | mutable | namespace | new | noexcept | not | not_eq | nullptr | operator
    | or | or_eq | private | protected | public | requires | static_assert | template
    | this | thread_local | throw | true | try | type(id|name) | using | virtual
    | wchar_t | xor | xor_eq
"""
_RESERVED = re.compile(
    _CPP_KEYWORDS + r"""
    # CUDA, and what may be a macro of the headers that it brings
    | blockDim | blockIdx | dim3 | gridDim | threadIdx | warpSize | cuda\w*
    | errno | std(in|out|err) | math_errhandling | [A-Z][A-Z0-9_]{2,}
    # Generated code
    | [bcht]\d+ | strayed | floord | imax | imin | genlib\w* | scop_\w* | region | staged | cost
    """,
    re.VERBOSE,
)


def is_cpp_keyword(name: str) -> bool:
    return bool(re.fullmatch(_CPP_KEYWORDS, name, re.VERBOSE))


class RegionNames:
    """The names in use in the code for one region."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._derived: dict[tuple[str, str], str] = {}

    def derived(self, name: str, role: str) -> str:
        """A name like `A_stride0`, always the same for this `name` and `role`."""
        if (name, role) not in self._derived:
            self._derived[name, role] = self.fresh(f"{name}_{role}")
        return self._derived[name, role]

    def fresh(self, wanted: str) -> str:
        """`wanted`, or something like it that is still free."""
        stem = re.sub(r"\W", "u", wanted, flags=re.ASCII)
        if stem.startswith("_") or _RESERVED.fullmatch(stem) or stem in MATH:
            stem = f"v{stem}" if stem.startswith("_") else f"v_{stem}"
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name
