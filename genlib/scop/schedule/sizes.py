"""The sizes of a tile, as `--tile-size` gives them."""

from dataclasses import dataclass
from typing import Self

_SIDES = [1 << n for n in range(8)]
_CHUNKS = [1 << n for n in range(11)]


@dataclass(frozen=True)
class TileSize:
    x: int
    y: int
    """Points along the first and the second parallel loop."""
    chunk: int
    """Iterations of the innermost sequential loop."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `X,Y,K`, or one number for all three. Raises `ValueError`."""
        words = text.split(",")
        numbers = [int(each) if each.strip().isdecimal() else 0 for each in words]
        match numbers * 3 if len(numbers) == 1 else numbers:
            case [x, y, chunk] if x in _SIDES and y in _SIDES and chunk in _CHUNKS:
                return cls(x, y, chunk)
        raise ValueError(
            f"expected N or X,Y,K, as in 64,64,16, but got {text!r}; each is a power "
            f"of two, up to {_SIDES[-1]} for X and Y and {_CHUNKS[-1]} for K"
        )
