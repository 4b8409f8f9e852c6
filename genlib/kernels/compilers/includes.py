"""Reads a source and, without running a compiler, the files that it may include.

The scan ignores conditionals, so it may find too many files. It misses the host
compiler's own headers and `#include MACRO`. Only nvcc follows those includes, and nvcc
reports the files that it read.
"""

import functools
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...support.diagnostics import Failure, Place
from ...support.sources import encode, read_source
from ..request import Text

INCLUDE = re.compile(
    r"""(?P<lead>^[ \t]*\#[ \t]*include[ \t]*|__has_include[ \t]*\([ \t]*)
        (?P<name>"[^"\n]+"|<[^>\n]+>)""",
    re.VERBOSE | re.MULTILINE,
)
_COMPUTED_INCLUDE = re.compile(r"#[ \t]*include[ \t]+\w")
_DEFINE = re.compile(r"#[ \t]*define[ \t]+(\w+)")
_COMMENT_OR_LITERAL = re.compile(
    r"""R"([^\s()\\]{0,16})\((?s:.*?)\)\1"|"""
    r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\\w+|\\.|[^'\\\n])'"""
)


@dataclass(frozen=True, slots=True)
class SourceFile:
    path: Path
    text: str
    digest: str
    includes: Mapping[str, Path]
    """The path of each include that was found, by its `"name"` or `<name>`."""
    in_toolkit: bool
    macros: frozenset[str]
    """The names that it may define."""
    include_roots: frozenset[str]
    """The first part of each include's path, found or not: `cuda` for `<cuda/atomic>`."""

    def has_computed_include(self) -> bool:
        return bool(_COMPUTED_INCLUDE.search(self.text))

    def code(self) -> str:
        """The text, with a space for each character of its comments and literals."""
        return _COMMENT_OR_LITERAL.sub(lambda found: " " * len(found[0]), self.text)


@dataclass(frozen=True, slots=True)
class ScannedSource:
    main: SourceFile
    headers: tuple[SourceFile, ...]
    on_disk: bool
    """Whether a compiler can reread the main file: false for `Text` or /dev/stdin."""
    linked: tuple["ScannedSource", ...] = ()
    """Under -rdc, the other sources of the same module."""

    @property
    def parts(self) -> list["ScannedSource"]:
        return [replace(self, linked=()), *self.linked]

    @property
    def user_files(self) -> list[SourceFile]:
        return [self.main, *(file for file in self.headers if not file.in_toolkit)]

    @property
    def uses_cccl(self) -> bool:
        """Under NVRTC, CCCL defines parts of the standard library in its own way."""
        return any(f.in_toolkit and f.path.name == "cstdint" for f in self.headers)

    @property
    def uses_cccl_2(self) -> bool:
        """That of CUDA 12, which has a `stdint.h` of its own for NVRTC."""
        return any(f.path.name == "cstdint_prelude.h" for f in self.headers)

    @property
    def linked_user_files(self) -> list[SourceFile]:
        """The user's files of all parts, each once."""
        files = (file for part in self.parts for file in part.user_files)
        return list({file.path: file for file in files}.values())


class IncludeScanner:
    """Reads each header once, however many sources include it."""

    def __init__(self, user_dirs: Sequence[Path], toolkit_dirs: Sequence[Path]) -> None:
        self._search_path = (*user_dirs, *toolkit_dirs)
        self._toolkit_dirs = tuple(toolkit_dirs)
        self._user_roots = {
            name
            for folder in user_dirs
            if folder not in toolkit_dirs[:1]
            for name in _names_in(folder)
        }
        self._headers: dict[Path, SourceFile] = {}
        self._found: dict[tuple[Path, str], Path | None] = {}
        self._first_spelling: dict[str, Path] = {}

    def scan(self, source: Path | Text) -> ScannedSource:
        main = self._read_main(source)
        headers: dict[Path, SourceFile] = {}
        pending = list(main.includes.values())
        while pending:
            path = pending.pop()
            if path not in headers:
                if path not in self._headers:
                    self._headers[path] = self._header(path)
                headers[path] = self._headers[path]
                pending += headers[path].includes.values()
        on_disk = isinstance(source, Path) and not source.is_relative_to("/dev")
        return ScannedSource(main, tuple(headers.values()), on_disk)

    def _header(self, path: Path) -> SourceFile:
        if self._in_toolkit(path):
            file = _toolkit_header(path, self._toolkit_dirs)
            if self._user_roots.isdisjoint(file.include_roots):
                return file
        return self._read(path)

    def _in_toolkit(self, path: Path) -> bool:
        return any(str(path).startswith(f"{each}/") for each in self._toolkit_dirs)

    def _read_main(self, source: Path | Text) -> SourceFile:
        path = Path(Path(source.name).name) if isinstance(source, Text) else source
        if re.search(r'["\\\x00-\x1f]', path.name):
            message = "a C compiler cannot take a name with a quote or a backslash"
            raise Failure(Place.of(path), message)
        if isinstance(source, Text):
            text = source.text.removeprefix("\ufeff").replace("\r\n", "\n")
            return self._file(path, text)
        return self._read(path)

    def _read(self, path: Path) -> SourceFile:
        try:
            return self._file(path, read_source(path))
        except OSError as error:
            raise Failure.from_os_error(error) from error

    def _file(self, path: Path, text: str) -> SourceFile:
        folder = path.parent
        names = [name for _, name in INCLUDE.findall(text)]
        return SourceFile(
            path,
            text,
            hashlib.sha256(encode(text)).hexdigest(),
            {name: found for name in names if (found := self._resolve(name, folder))},
            self._in_toolkit(path),
            frozenset(_DEFINE.findall(text)),
            frozenset(name[1:-1].partition("/")[0] for name in names),
        )

    def _resolve(self, name: str, beside: Path) -> Path | None:
        first = (beside,) if name.startswith('"') else ()
        for folder in (*first, *self._search_path):
            if (folder, name) not in self._found:
                self._found[folder, name] = self._existing(folder / name[1:-1])
            if found := self._found[folder, name]:
                return found
        return None

    def _existing(self, path: Path) -> Path | None:
        """The first spelling seen of this file's path, or None if there is no file.

        With several spellings, an include cycle through `..` would never end.
        """
        if not os.path.isfile(path):
            return None
        return self._first_spelling.setdefault(os.path.realpath(path), path)


def digest_of(files: Iterable[SourceFile]) -> str:
    """Changes with the text of any of `files`."""
    digests = " ".join(sorted(file.digest for file in files))
    return hashlib.sha256(digests.encode()).hexdigest()


@functools.cache
def _toolkit_header(path: Path, toolkit_dirs: tuple[Path, ...]) -> SourceFile:
    """Reads CUDA's own headers once in a process: CCCL alone has about a thousand."""
    return _toolkit_scanner(toolkit_dirs)._read(path)


@functools.cache
def _toolkit_scanner(toolkit_dirs: tuple[Path, ...]) -> IncludeScanner:
    return IncludeScanner((), toolkit_dirs)


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
