"""Names the type of a wrong argument, which may be a class of another vendored copy."""

from __future__ import annotations

import sys

_PACKAGE = __name__.rpartition("._core.")[0]


def type_name(value: object) -> str:
    return other_copys_type(value) or type(value).__name__


def other_copys_type(value: object) -> str:
    """Empty unless `value` is another copy's. Its class has the same name as ours."""
    package = str(type(value).__module__)
    while package and f"{package}._core" not in sys.modules:
        package = package.rpartition(".")[0]
    if package == _PACKAGE or f"{package}._core.abi.handle_base" not in sys.modules:
        return ""
    return (
        f"the {type(value).__name__} of `{package}`, which is another copy of cu than "
        f"`{_PACKAGE}`; only Buffers and streams cross between copies"
    )
