"""Places in files, and the failures and notes that point at them."""

import os
import sys
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, order=True)
class Place:
    """A line of a file. A message about a whole file uses line 1."""

    file: str
    line: int = 1

    @classmethod
    def of(cls, path: str | os.PathLike[str], line: int = 1) -> Self:
        return cls(os.fspath(path), line)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Failure(Exception):
    """An error in the user's input. It prints as `file:line: message`."""

    def __init__(self, place: Place | None, message: str) -> None:
        super().__init__(place, message)
        self.place = place
        self.message = message

    @classmethod
    def from_os_error(cls, error: OSError) -> Self:
        place = Place(str(error.filename)) if error.filename else None
        return cls(place, error.strerror or str(error))

    def __str__(self) -> str:
        return f"{self.place or 'genlib'}: {self.message}"


def note(place: Place | None, message: str) -> None:
    """Tells the user something that does not stop the run."""
    print(f"{place or 'genlib'}: note: {message}", file=sys.stderr)
