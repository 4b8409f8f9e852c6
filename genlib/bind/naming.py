"""Makes Python names from C names.

Each depends only on its own C name, so a new declaration never renames another.
"""

import keyword
import re
from collections.abc import Sequence

_PREFIX = re.compile(r"^(?:CUDA_|CU_|CU(?=[a-zA-Z])|cu(?=[A-Z]))")
_HUNGARIAN = re.compile(r"^(?:ph|pp|p|h)(?=[A-Z])|(?:_out|(?<=[a-z])Out)$")
_WORD = re.compile(
    r"""
      [HDA]to[HDA] | D2D\d+ | P2P | Im2[cC]ol | SMem    # spelled as one word
    | \dD(?![a-z])                                      # 2D
    | (?: [A-Z]+(?![a-z]) | [A-Z]?[a-z]+ )              # an acronym or a word
      (?: \d+(?!D(?![a-z])|\d) )?                       # with digits, unless of 2D
    | \d+
    """,
    re.VERBOSE,
)


def words(name: str) -> list[str]:
    return _WORD.findall(name)


def is_name(text: object) -> bool:
    return isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)


def unprefixed(name: str) -> str:
    return _PREFIX.sub("", name)


def identifier(name: str) -> str:
    """`name`, made legal: `from` as `from_`, `2d_copy` as `n2d_copy`."""
    if name[:1].isdigit():
        return f"{'n' if name == name.lower() else 'N'}{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def snake(name: str) -> str:
    """`cuMemcpy2DAsync` as `memcpy_2d_async`."""
    return identifier("_".join(words(unprefixed(name))).lower())


def pascal(name: str) -> str:
    """`CUDA_MEMCPY3D_PEER` as `Memcpy3DPeer`."""
    parts = words(unprefixed(name.removesuffix("_st")))
    parts = [p if re.fullmatch(r"\dD|P2P", p) else p.capitalize() for p in parts]
    return identifier("".join(parts))


def variable(name: str) -> str:
    """`hStream` as `stream`."""
    return identifier("_".join(words(_HUNGARIAN.sub("", name))).lower())


def default_prefix(enum: str, first_member: str) -> str:
    """As much of the first member's name as repeats the enum's.

    The members' common prefix could shrink when a later header adds a member.
    """
    parts = first_member.split("_")[:-1]
    target = unprefixed(enum).replace("_", "").upper()
    length = int(bool(parts) and parts[0] in ("CU", "CUDA"))
    start = length
    while length < len(parts) and target.startswith("".join(parts[start : length + 1])):
        length += 1
    return "".join(f"{part}_" for part in parts[:length])


def member(name: str, prefix: str) -> str:
    """`name` without the words that it shares with `prefix`; never a bare number."""
    parts = name.split("_")
    shared = _shared(parts[:-1], prefix.rstrip("_").split("_"))
    while shared and not parts[shared][:1].isalpha():
        shared -= 1
    return identifier("_".join(parts[shared:]))


def _shared(ours: Sequence[str], theirs: Sequence[str]) -> int:
    pairs = list(zip(ours, theirs, strict=False))
    return next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))
