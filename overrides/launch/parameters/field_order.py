"""Finds a record's field that has the name of a struct's member, but lies elsewhere.

A record may call its fields what it likes, and may nest them in another way.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class FieldGroup(NamedTuple):
    """The fields of one struct, vector or record, which may lie inside another."""

    place: range
    offsets: dict[str, int]
    """By name, from the start of the outermost."""
    is_vector: bool = False


def groups_in(dtype: Any, start: int = 0) -> Iterator[FieldGroup]:
    """Those of a NumPy dtype. The first element of an array stands for the rest."""
    record = dtype.base
    if fields := {name: record.fields[name] for name in record.names or ()}:
        offsets = {name: start + field[1] for name, field in fields.items()}
        yield FieldGroup(range(start, start + record.itemsize), offsets)
        for name, field in fields.items():
            yield from groups_in(field[0], offsets[name])


def misplaced_field(dtype: Any, struct: Sequence[FieldGroup]) -> str:
    """Says which field of `dtype` would be read as another. Empty if none would."""
    right = {(_bare(n), at) for group in struct for n, at in group.offsets.items()}
    for theirs in groups_in(dtype):
        for ours in struct:
            # A `w` beside `u` and `v` is not a vector's `w`.
            if ours.is_vector and not theirs.offsets.keys() <= ours.offsets.keys():
                continue
            members = {_bare(name): at for name, at in ours.offsets.items()}
            for name, offset in theirs.offsets.items():
                wanted = ours.offsets.get(name, members.get(_bare(name)))
                is_same_part = offset in ours.place and wanted in theirs.place
                if is_same_part and (_bare(name), offset) not in right:
                    return f"`{name}` is at byte {offset}, but in C++ at byte {wanted}"
    return ""


def _bare(name: str) -> str:
    """A module calls the member `in` `in_`, and `_x` `x_`."""
    return name.strip("_")
