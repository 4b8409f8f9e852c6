"""What the command line and `load` ask of a translation. This needs no isl to import."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from ..support.diagnostics import Failure
from .schedule.sizes import TileSize


@dataclass(frozen=True)
class Settings:
    options: Sequence[str] = ()
    """For the preprocessor."""
    reassociate: bool = False
    """Whether a floating-point reduction may take its values in any order."""
    force_gpu: bool = False
    """Whether to use the GPU even where it does not pay."""
    tile_size: TileSize | None = None
    """If given, each kernel that can have tiles uses these at every launch."""


def preprocessor_options(
    folders: Iterable[str], macros: Iterable[str], headers: Iterable[str]
) -> list[str]:
    return [
        *(word for folder in folders for word in ("-I", folder)),
        *(f"-D{macro}" for macro in macros),
        *(word for header in headers for word in ("-include", header)),
    ]


def require_isl() -> None:
    if find_spec("islpy") is None:
        raise Failure(
            None,
            "translating needs islpy; install the extra `scop`: "
            "pip install 'cu-genlib[scop]'",
        )
