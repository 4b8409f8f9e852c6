"""The address of a function in NVIDIA's reference."""

import hashlib

from ..bind.wrappers import Api
from ..header.declarations import Function

_SITE = "https://docs.nvidia.com/cuda"
_LAST_IN_OLD_LAYOUT = (13, 3)
"""Later references are laid out by another tool, which spells the same hash otherwise."""


def link_to(api: Api, function: Function) -> str:
    """Its own anchor in an archived reference, or in the latest if it is newer than those."""
    if not function.group:
        return ""
    section, digest = f"group__{function.group.replace('_', '__')}", _doxygen_id(
        function
    )
    since = api.tables.entry("functions", function.name).text("since")
    if _numbers(since) > _LAST_IN_OLD_LAYOUT:
        page = f"{_SITE}/cuda-driver-api/cuda_driver_api/{section}.html"
        return f"{page}#{section.lower()}_1ga{digest}"
    major, minor = min(_numbers(api.header.release), _LAST_IN_OLD_LAYOUT)
    page = f"{_SITE}/archive/{major}.{minor}.0/cuda-driver-api/{section}.html"
    return f"{page}#{section}_1g{digest}"


def _numbers(release: str) -> tuple[int, ...]:
    return tuple(int(part) for part in release.split(".") if part.isdecimal())


def _doxygen_id(function: Function) -> str:
    """Doxygen hashes the return type and name, the name again, and the parameters."""
    text = function.prototype.replace(f"{function.name}(", f"{function.name * 2}(", 1)
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
