"""Where genlib keeps what it can make again."""

import hashlib
import importlib.util
import os
import pickle
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from .diagnostics import Failure
from .sources import encode
from .writer import replace_files

_T = TypeVar("_T")
_KEPT = 32 << 20
"""How many bytes of older values each topic holds."""
_PIPELINE = ("*.py", "bind/*.py", "emit/*.py", "merge/*.py", "roles/*.py")
_TOOLS = ("_black_version", "clang")


def cache_dir(topic: str) -> Path:
    """The cache folder for `topic`, under `$XDG_CACHE_HOME/genlib`."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = root / "genlib" / topic
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def remembered(topic: str, key: Iterable[str], make: Callable[[], _T]) -> _T:
    """What `make` returns, kept for as long as `key` and genlib's code are the same."""
    name = cache_key(key)
    value: _T | None = recall(topic, name)
    if value is None:
        value = make()
        remember(topic, name, value)
    return value


def cache_key(parts: Iterable[str], code: Iterable[str] = ()) -> str:
    """A name that changes with `parts`, the tools, and genlib's `code` (default: all)."""
    digest = hashlib.sha256(_TOOLS_STAMP)
    digest.update(b"".join(map(_CODE.__getitem__, code or _CODE)))
    for part in parts:
        digest.update(encode(part) + b"\0")
    return digest.hexdigest()


def recall(topic: str, name: str) -> Any:
    """What `remember` stored, or None. A cache that cannot be read is an empty one."""
    try:
        return pickle.loads((cache_dir(topic) / name).read_bytes())
    # A damaged pickle can raise anything.
    except Exception:
        return None


def remember(topic: str, name: str, value: object) -> None:
    with suppress(OSError, Failure):
        # Code that was edited during this run is not the code that the name tells.
        if _read_code() != _CODE:
            return
        folder = cache_dir(topic)
        replace_files({folder / name: pickle.dumps(value)})
        _trim(folder)


def _trim(folder: Path) -> None:
    files = sorted(os.scandir(folder), key=lambda file: -file.stat().st_mtime)[1:]
    totals = accumulate(max(file.stat().st_size, 1 << 16) for file in files)
    for file, total in zip(files, totals, strict=True):
        if total > _KEPT:
            os.unlink(file)


def _read_code() -> dict[str, bytes]:
    root = Path(__file__).parent
    paths = (path for pattern in _PIPELINE for path in sorted(root.glob(pattern)))
    return {
        path.relative_to(root).as_posix(): hashlib.sha256(path.read_bytes()).digest()
        for path in paths
    }


def _stamp_tools() -> bytes:
    specs = (importlib.util.find_spec(name) for name in _TOOLS)
    files = [Path(spec.origin) for spec in specs if spec and spec.origin]
    # Installing a file sets its ctime, whatever the installer does to its mtime.
    stamps = [(str(file), file.stat().st_ctime_ns) for file in files]
    return repr([sys.version, stamps]).encode()


_CODE = _read_code()
_TOOLS_STAMP = _stamp_tools()
