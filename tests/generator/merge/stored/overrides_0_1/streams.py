"""Named like a module of 0.1.0, with helpers named like the package's own."""

import cu
from cu._api import stream as generated
from cu._kinds import INT32
from cu._memory import SIZES

_DEFAULT = -1


def _word(value: int) -> int:
    return INT32._check(value, "value")


def lock() -> str:
    return "not the package's"


class Stream(cu.Stream):
    def describe(self, priority: int = _DEFAULT) -> str:
        from cu._enum import Flag

        flags = generated.stream_get_flags(self)
        return f"{_word(priority)} {isinstance(flags, Flag)} {lock()} {SIZES}"
