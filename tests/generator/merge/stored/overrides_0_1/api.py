"""Imports the other files by the names that their modules had in 0.1.0."""

from cu._buffer import Buffer
from cu._share import share_of
from cu._streams_2 import lock


def summary(buffer: Buffer) -> str:
    return f"{share_of(buffer.nbytes, 16)} {lock()}"
