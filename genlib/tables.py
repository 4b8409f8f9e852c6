"""The TOML tables of exceptions to the rules."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from .declarations import release_of
from .diagnostics import Failure, Place
from .sources import read_source

_T = TypeVar("_T")
_SECTIONS = ("types", "macros", "attributes", "groups", "words")
_NESTED = ("fields", "tags")
_TYPE_NAMES = {
    str: "a string",
    bool: "true or false",
    int: "an integer",
    list: "a list",
}


@dataclass(frozen=True)
class Entry:
    """What the tables say about one C name, or about one part of it."""

    name: str
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    """Where each key was given; under "", where the entry was."""

    def __bool__(self) -> bool:
        return bool(self.values)

    def __contains__(self, key: str) -> bool:
        return key in self.values

    @property
    def place(self) -> Place:
        return self.places[""]

    def get(self, key: str, expected: type[_T]) -> _T | None:
        value = self.values.get(key)
        if value is not None and not isinstance(value, expected):
            wanted = _TYPE_NAMES.get(expected, "a table")
            raise self.failure(f"`{key}` must be {wanted}", key)
        return value

    def text(self, key: str, default: str = "") -> str:
        value = self.get(key, str)
        return default if value is None else value

    def flag(self, key: str) -> bool:
        return bool(self.get(key, bool))

    def part(self, key: str) -> "Entry":
        """The entry for a parameter or field."""
        values = self.get(key, dict) or {}
        place = self.places.get(key) or self.places.get("")
        return Entry(f"{self.name}.{key}", values, {"": place} if place else {})

    def parts(self) -> list[str]:
        return [key for key, value in self.values.items() if isinstance(value, dict)]

    def allow(self, *keys: str) -> None:
        """Fails on any key but `keys`, and those of parts."""
        for key in self.values.keys() - {*keys, *self.parts()}:
            known = ", ".join(sorted(keys))
            raise self.failure(f"unknown key `{key}`; known are: {known}", key)

    def failure(self, message: str, key: str = "") -> Failure:
        return Failure(self.places.get(key, self.place), f"{self.name}: {message}")


@dataclass(frozen=True)
class Tables:
    """Entries by C name. Functions stand at the top level, the rest in sections."""

    sections: Mapping[str, dict[str, Entry]] = field(
        default_factory=lambda: {name: {} for name in ("functions", *_SECTIONS)}
    )

    def entry(self, section: str, name: str) -> Entry:
        return self.sections[section].get(name) or Entry(name)

    def entries(self, section: str) -> Iterable[Entry]:
        return self.sections[section].values()


def load_tables(folders: Iterable[Path], version: int) -> Tables:
    """Reads the tables for CUDA `version`. A later file wins, key by key.

    `false` in place of a parameter's table takes back what an earlier file said.
    """
    tables = Tables()
    for folder in folders:
        documents = [_Document(path) for path in sorted(folder.rglob("*.toml"))]
        for document in sorted(documents, key=lambda each: bool(each.before)):
            if not document.before or _as_tuple(release_of(version)) < document.before:
                for section, key, values in document.entries():
                    for name in key.split():
                        entries = tables.sections[section]
                        entry = entries.setdefault(name, Entry(name))
                        document.merge(entry, key, values)
    return tables


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def _as_tuple(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))


class _Document:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = read_source(path)
        try:
            self._data = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            at = re.search(r"at line (\d+)", str(error))
            line = int(at[1]) if at else self._text.count("\n") + 1
            raise Failure(Place.of(path, line), str(error)) from error
        before = self._data.pop("before", "")
        if not isinstance(before, str) or not re.fullmatch(r"(\d+\.\d+)?", before):
            raise Failure(self._find("before"), '`before` must be like "13.0"')
        self.before = _as_tuple(before) if before else ()

    def entries(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        for key, values in self._data.items():
            self._require_table(key, values)
            if key not in _SECTIONS:
                yield "functions", key, values
                continue
            for name, entry in values.items():
                self._require_table(name, entry)
                yield key, name, entry

    def merge(self, entry: Entry, key: str, values: dict[str, Any]) -> None:
        place = self._find(key.split()[0], heading=key)
        entry.places[""] = place
        for name, value in values.items():
            old = entry.values.get(name)
            if isinstance(old, dict) and value is False:
                del entry.values[name]
                continue
            entry.values[name] = _merged(old, value) if name in _NESTED else value
            entry.places[name] = self._find(name, after=place.line)

    def _require_table(self, key: str, values: object) -> None:
        if not isinstance(values, dict):
            raise Failure(self._find(key), f"`{key}` must be a table, as in `[{key}]`")

    def _find(self, word: str, heading: str = "", after: int = 1) -> Place:
        """tomllib keeps no places, so this looks for the line that starts a key."""
        starts = (f"[{heading}]", f'"{heading}"', f".{heading}]") if heading else ()
        for number, line in enumerate(self._lines[after - 1 :], after):
            if word in line and (
                any(start in line for start in starts)
                or re.match(rf"\s*{re.escape(word)}\s*[=.]", line)
            ):
                return Place.of(self._path, number)
        return Place.of(self._path, after)

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")
